// No target opens a path that its input names: there is no `extends`, no `pretrained` and no data.

#include <ramet/core/check.h>
#include <ramet/core/compressed.h>
#include <ramet/core/ops/factories.h>
#include <ramet/io/checksum.h>
#include <ramet/io/files.h>
#include <ramet/io/text/text.h>
#include <ramet/train/config/sources.h>
#include <ramet/train/experiment/experiment.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/run/export_metadata.h>
#include <ramet/train/run/sample_record.h>
#include <ramet/train/sweep/search.h>

#include <ranges>

#include "fuzz/targets.h"
#include "support/temp_folder.h"

namespace ramet::fuzz {
namespace {

using train::Json;

constexpr const char* kTable = R"({"seed": 1, // A comment.
"model": {"type": "sequential", "layers": [{"type": "linear", "out_features": 4}, {"type": "batch_norm"},
  {"type": "residual", "layers": [{"type": "relu"},]}, {"type": "linear", "out_features": 2}]},
"data": {"type": "csv", "train": "/t.csv", "target": "y", "separator": ";", "validation": 0.25},
"optimizer": {"lr": 1e-2, "betas": [0.9, 0.99], "groups": [{"match": "*.bias", "weight_decay": 0}]},
"ema": {"decay": 0.5}, "train": {"steps": 9, "devices": "cpu"}})";
constexpr const char* kText =
    R"({"model": {"type": "gpt2", "n_layer": 1, "n_head": 2, "n_embd": 8}, /* Tiny. */
"data": {"type": "synthetic", "vocab_size": 5, "context": 3}, "loss": {"type": "cross_entropy"},
"schedule": {"type": "cosine", "warmup_steps": 2}, "freeze": ["*.wpe.*"], "train": {"precision": "bf16"}})";

Json resolved(const Json& config) {
  static const train::ValueTypePtr type = train::value::object(train::run_options());
  return type->resolve(config);
}

std::vector<std::string> config_seeds() {
  return {kTable, kText, std::string(kTable) + R"(#model.layers[0].bias=false)",
          std::string(kText) + R"(#optimizer={"type":"sgd"})"};
}

/// What follows a "#" is an assignment for `--set`.
void read_config(std::string_view bytes) {
  const size_t mark = bytes.find('#');
  Json config =
      Json::parse(io::TextDecoder(bytes.substr(0, mark), "net.json").read_all(), {.file = "net.json"});
  RAMET_CHECK(Json::parse(config.pretty(), {.file = "written"}) == config,
              "it does not read back as written");
  if (mark != std::string_view::npos) train::apply_override(config, bytes.substr(mark + 1));
  train::differences(config, resolved(config), "");
}

std::vector<std::string> search_seeds() {
  return {"optimizer.lr=log:1e-4..0.1\ntrain.epochs=-1..9", R"(a=1,"x,\"y",[2,3],{"b":null},../c)"};
}

/// Each line is for `--vary`.
void read_search(std::string_view bytes) {
  std::vector<train::sweep::Axis> axes;
  for (const auto line : std::views::split(bytes, '\n'))
    axes.push_back(train::sweep::parse_axis({line.begin(), line.end()}));
  for (const Json& trial : train::sweep::choose_trials(axes, 3, 0)) {
    for (const train::sweep::Axis& axis : axes) {
      const Json& value = trial[axis.key];
      RAMET_CHECK(
          !axis.interval || (value.number() >= axis.interval->low && value.number() <= axis.interval->high),
          "{} is outside its range", value.dump());
    }
  }
  std::erase_if(axes, [](const train::sweep::Axis& axis) { return axis.interval.has_value(); });
  train::sweep::choose_trials(axes, std::nullopt, 0);
}

const testing::TempFolder& scratch() {
  static const testing::TempFolder folder;
  return folder;
}

/// Leaves the tensors' files, which are the same for every `config`, in `scratch() / "saved"`.
std::string saved_state(const char* config, const char* data) {
  const Tensor tied = ones({2});
  const train::Validation score{4, {.loss = 0.5, .samples = 4, .others = {{"accuracy", 0.75}}}};
  const Tensor frozen =
      with_update(compress(ones({2, 40}), Compression::Int4), {ones({2, 1}), ones({1, 40})});
  const NamedTensors model{{"a", tied}, {"b", tied}, {"c", frozen.t()}};
  train::Checkpoint checkpoint{
      .state = {.step = 5,
                .unlogged = {.means = {{"accuracy", {3, 4}}}, .terms = {{"mae", {1, 4}}}},
                .train = score.scores,
                .validation = score,
                .best = score,
                .plateau = train::Plateau{},
                .monitor = {"accuracy", train::Direction::HigherIsBetter}},
      .config = Json::parse(config),
      .data = Json::parse(data),
      .model = model,
      .ema = model};
  checkpoint.preprocessing.values = Json::parse(R"({"classes": ["no", "yes"], "tokenizer": "bytes"})");
  train::write_checkpoint(scratch() / "saved", checkpoint);
  return Json::load(scratch() / "saved/state.json").dump();
}

std::vector<std::string> checkpoint_seeds() {
  return {saved_state(kTable, R"({"input_shape": [3], "target_shape": [], "vocab_size": 0, "classes": 2})"),
          saved_state(kTable,
                      R"({"input_shape": [], "target_shape": [], "vocab_size": 0, "classes": 2, "fields": [
            {"name": "inputs", "dtype": "real", "shape": [3], "open_dims": ["n"], "is_target": false},
            {"name": "targets", "dtype": "int64", "shape": [], "open_dims": [], "is_target": true}]})"),
          saved_state(kText, R"({"input_shape": [3], "target_shape": [3], "vocab_size": 5, "classes": 5})")};
}

/// Gives the state the checksum that it needs to get past that check, as anyone who crafts one can.
std::string sealed(std::string_view bytes) {
  Json state = Json::parse(bytes, {.file = "state.json"});
  state["checksums"].erase("state.json");
  const std::string checksum = io::checksum(state.dump());
  state["checksums"].set("state.json", checksum);
  return state.dump();
}

void read_checkpoint(std::string_view bytes) {
  if (!std::filesystem::exists(scratch() / "saved")) checkpoint_seeds();
  scratch().write("saved/state.json", sealed(bytes));
  const train::Checkpoint checkpoint = train::read_checkpoint(scratch() / "saved");
  checkpoint.preprocessing.classes();
  checkpoint.preprocessing.tokenizer();
  Json config = resolved(checkpoint.config);
  for (const NamedTensor& entry : checkpoint.weights(config)) decompressed(entry.tensor);
  config["train"].set("devices", "cpu");
  if (config["model"]["type"] != "pretrained") train::Experiment::without_data(config, checkpoint);
}

std::vector<std::string> fitted_seeds() {
  const std::vector<uint64_t> keys{1, 1, uint64_t{5} << 16, UINT64_MAX};
  const data::KeyCounts some = data::KeyCounts::of(keys);
  const train::SampleRecord record{.trained = some,
                                   .held_out = some,
                                   .chosen = {true, false},
                                   .trained_text = {some, 64},
                                   .duplicates = {2, true}};
  const train::Preprocessing fitted{.values = Json::parse(R"({"classes": ["no", "yes"]})")};
  io::write_safetensors(scratch() / "seed", record.to_tensors(),
                        train::safetensors_metadata(Json::parse(kTable)["data"], fitted));
  return {io::read_file(scratch() / "seed")};
}

void read_fitted(std::string_view bytes) {
  const io::Safetensors file = io::read_safetensors(scratch().write("fitted", bytes));
  train::read_safetensors_metadata(file.metadata, "fitted");
  const auto record = train::SampleRecord::from_tensors(file.tensors, "fitted");
  data::find_samples(record.held_out.keys, record.untrained, record.trained.merged(record.held_out));
  record.to_tensors();
}

}  // namespace

const Target kFitted{"fitted", fitted_seeds, read_fitted};
const Target kConfig{"config", config_seeds, read_config};
const Target kSearch{"search", search_seeds, read_search};
const Target kCheckpoint{"checkpoint", checkpoint_seeds, read_checkpoint};

}  // namespace ramet::fuzz
