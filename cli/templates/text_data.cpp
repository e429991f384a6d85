#include <fmt/ranges.h>
#include <ramet/cli/templates/text_data.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/data/table/cells.h>
#include <ramet/train/architectures/classifier.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/types/data_text_table.h>

#include <algorithm>

namespace ramet::cli {
namespace {

using train::Json;
using Names = std::vector<std::string>;

/// MiniLM and its like have fewer parameters than this, and do best at twice the usual rate.
constexpr int64_t kSmallModel = 50'000'000;

Json one_or_list(const Names& names) {
  return names.size() == 1 ? Json(names.front()) : Json::array_of(names);
}

/// What `--set` states of the data, or else `flag`.
Names columns_asked_for(const TemplateRequest& request, const Names& flag, std::string_view key) {
  const Json stated = stated_value(request, "data", key);
  return stated.is_null() ? flag : stated.strings();
}

/// A few hundred texts tell two checkpoints apart, and a few thousand are enough for any number.
double validation_share(int64_t texts) {
  return texts < 1'000 ? 0.2 : texts < 50'000 ? 0.1 : texts < 500'000 ? 0.02 : 0.005;
}

}  // namespace

data::TextColumns stated_columns(const TemplateRequest& request) {
  return {columns_asked_for(request, request.texts, "text"),
          columns_asked_for(request, request.target ? Names{*request.target} : Names(), "target")};
}

io::CsvOptions table_form(const TemplateRequest& request) {
  const data::TextColumns stated = stated_columns(request);
  io::CsvOptions form{.header = request.has_header ? std::optional(true) : std::nullopt,
                      .encoding = request.encoding};
  if (!stated.target.empty()) form.known_column = stated.target.front();
  if (!stated.texts.empty()) form.known_column = stated.texts.front();
  if (const Json separator = stated_value(request, "data", "separator");
      separator.is_string() && separator != "")
    form.separator = separator.string().front();
  return form;
}

std::string columns_text(Names names) {
  std::ranges::transform(names, names.begin(), data::in_quotes);
  return fmt::format("column{} {}", names.size() == 1 ? "" : "s",
                     fmt::join(names, names.size() == 2 ? " and " : ", "));
}

Json encoder_config(const TemplateRequest& request, const data::TextSurvey& found) {
  if (!found.has_header)
    report(
        "The first line looks like the rows below it, and is taken for data. If it is the header, add "
        "--header.\n");
  Json data = Json::Object{
      {"type", train::kTextTable}, {"train", request.data->string()}, {"text", one_or_list(found.texts)}};
  if (!found.target.empty()) data.set("target", one_or_list(found.target));
  if (!request.encoding.empty()) data.set("encoding", request.encoding);
  if (request.has_header || !found.has_header) data.set("header", found.has_header);
  if (found.has_empty_texts) data.set("skip_empty", true);
  if (found.has_unlabeled_rows) data.set("skip_unlabeled", true);
  return Json::Object{{"model", Json::Object{{"type", "pretrained"}, {"path", *request.model}}},
                      {"data", data}};
}

const train::HeadForm& encoder_head(const Json& resolved, const TemplateRequest& request,
                                    std::string_view purpose) {
  const train::TransformersForm* form = train::hugging_face::form_of(resolved["model"]);
  if (form == nullptr || !train::encodes_texts(*form)) {
    fail<InputError>("--model: {} is a {} model; {} takes an encoder such as BERT", *request.model,
                     resolved["model"]["type"].string(), purpose);
  }
  return form->head.value();
}

int64_t set_validation(Json& config, const train::Experiment& draft, const TemplateRequest& request) {
  const data::Split& split = draft.data();
  int64_t samples = split.train->size();
  if (split.validation) {
    config["data"].set("validation", draft.config()["data"]["validation"]);
  } else if (samples >= 10 && stated_value(request, "data", "validation").is_null()) {
    config["data"].set("validation", validation_share(samples));
    samples -= std::llround(validation_share(samples) * static_cast<double>(samples));
  }
  return samples;
}

Json encoder_optimizer(const train::Experiment& draft, const train::HeadForm& head) {
  int64_t parameters = 0;
  for (const train::LayerSummary& layer : draft.model_facts().layers) parameters += layer.parameters;
  return Json::Object{
      {"type", "adamw"}, {"lr", (parameters < kSmallModel ? 2 : 1) * head.body_lr}, {"weight_decay", 0.01}};
}

void set_encoder_schedule(Json& config, int64_t samples, int64_t usual_batch_size,
                          const TemplateRequest& request) {
  constexpr int64_t kFewestSteps = 150;
  constexpr int64_t kMostStepsUnsaved = 1'000;
  const auto stated_or = [&](const char* key, int64_t usual) {
    const Json stated = stated_value(request, "train", key);
    return stated.is_number() ? std::max<int64_t>(stated.integer(), 1) : usual;
  };
  const int64_t batch_size = stated_or("batch_size", usual_batch_size);
  const int64_t per_epoch = (samples + batch_size - 1) / batch_size;
  const int64_t epochs = stated_or("epochs", std::clamp<int64_t>((kFewestSteps + per_epoch - 1) / per_epoch,
                                                                 samples < 100'000 ? 3 : 1, 20));
  const int64_t steps = stated_or("steps", std::min<int64_t>(epochs, 10'000) * per_epoch);
  config.set("schedule",
             Json::Object{{"type", "linear"}, {"warmup_steps", std::min<int64_t>(steps / 10, 500)}});
  Json& train = config.set("train", Json::Object{{"batch_size", batch_size},
                                                 {"epochs", epochs},
                                                 {"accumulation_steps", "auto"},
                                                 {"precision", "auto"},
                                                 {"clip_grad_norm", 1},
                                                 {"log_every", 10}});
  if (per_epoch > kMostStepsUnsaved) train.set("eval_every", kMostStepsUnsaved);
}

}  // namespace ramet::cli
