#include <ramet/cli/templates/table_recipe.h>

#include <algorithm>

namespace ramet::cli {
namespace {

using train::Json;

struct Size {
  int64_t rows_below;
  double validation;
  int64_t batch_size;
  int64_t d_block;
  int64_t bins;
  double dropout;
  double lr;
};

constexpr Size kSizes[] = {{2'000, 0.15, 64, 128, 24, 0.2, 0.006},
                           {20'000, 0.1, 128, 128, 24, 0.2, 0.006},
                           {1'000'000, 0.1, 256, 256, 48, 0.1, 0.003},
                           {INT64_MAX, 0.01, 1024, 512, 48, 0.1, 0.002}};

}  // namespace

Json table_config(const Json& data, int64_t rows) {
  const Size& size = *std::ranges::find_if(kSizes, [&](const Size& each) { return rows < each.rows_below; });
  Json config = Json::Object{
      {"model",
       Json::Object{{"type", "tabm"}, {"k", 16}, {"d_block", size.d_block}, {"dropout", size.dropout}}},
      {"data", data},
      {"optimizer", Json::Object{{"type", "muon"}, {"lr", size.lr}, {"adjust_lr_fn", "match_rms_adamw"}}},
      {"ema", Json::Object{{"decay", 0.98}, {"warmup", true}}},
      {"train", Json::Object{{"batch_size", size.batch_size},
                             {"epochs", std::clamp<int64_t>(300'000 / rows, 30, 100)}}}};
  if (data["type"] == "csv") {
    config["data"].set("bins", size.bins);
    if (rows < 2) return config;
    config["data"].set("validation", size.validation);
    config["data"].set("split", "stratified");
  }
  // An epoch of a small table is too short to show a change, and one of a large table too long to wait for.
  const int64_t epoch = rows / size.batch_size;
  if (epoch < 20 || epoch > 2'000) config["train"].set("eval_every", std::clamp<int64_t>(epoch, 20, 2'000));
  // The accuracy moves in jumps, and stands still while a rare class is being learnt.
  config.set("monitor", "loss");
  config.set("early_stopping", Json::Object{{"patience", 8}});
  return config;
}

}  // namespace ramet::cli
