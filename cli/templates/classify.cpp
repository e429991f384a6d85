// Fine-tuning an encoder on a file of texts and their labels.

#include <fmt/ranges.h>
#include <ramet/cli/templates.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/data/table/cells.h>
#include <ramet/data/texts/suggest.h>
#include <ramet/train/architectures/classifier.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/experiment/experiment.h>
#include <ramet/train/types/data_text_table.h>

#include <algorithm>

namespace ramet::cli {
namespace {

using train::Json;
using Names = std::vector<std::string>;

/// MiniLM and its like have fewer parameters than this, and do best at twice the usual rate.
constexpr int64_t kSmallModel = 50'000'000;
constexpr double kNewHeadRate = 1e-3;

Json one_or_list(const Names& names) {
  return names.size() == 1 ? Json(names.front()) : Json::array_of(names);
}

std::string quoted(Names names) {
  std::ranges::transform(names, names.begin(), data::in_quotes);
  return fmt::format("column{} {}", names.size() == 1 ? "" : "s",
                     fmt::join(names, names.size() == 2 ? " and " : ", "));
}

/// What `--set` states of the data, or else `flag`.
Names columns_asked_for(const TemplateRequest& request, const Names& flag, std::string_view key) {
  const Json stated = stated_value(request, "data", key);
  return stated.is_null() ? flag : stated.strings();
}

Json data_section(const TemplateRequest& request) {
  const data::TextColumns stated{
      columns_asked_for(request, request.texts, "text"),
      columns_asked_for(request, request.target ? Names{*request.target} : Names(), "target")};
  io::CsvOptions form{.header = request.has_header ? std::optional(true) : std::nullopt,
                      .encoding = request.encoding};
  if (!stated.target.empty()) form.known_column = stated.target.front();
  if (!stated.texts.empty()) form.known_column = stated.texts.front();
  if (const Json separator = stated_value(request, "data", "separator");
      separator.is_string() && separator != "")
    form.separator = separator.string().front();
  const data::TextSurvey found = data::survey_texts(*request.data, stated, form);
  if (!found.has_header)
    report(
        "The first line looks like the rows below it, and is taken for data. If it is the header, add "
        "--header.\n");
  if (stated.texts.empty())
    report(fmt::format("The texts are in the {}; --text picks others.\n", quoted(found.texts)));
  if (stated.target.empty())
    report(fmt::format("The target is the {}; --target picks another.\n", quoted(found.target)));

  Json data = Json::Object{{"type", train::kTextTable},
                           {"train", request.data->string()},
                           {"text", one_or_list(found.texts)},
                           {"target", one_or_list(found.target)}};
  if (!request.encoding.empty()) data.set("encoding", request.encoding);
  if (request.has_header || !found.has_header) data.set("header", found.has_header);
  if (found.has_empty_texts) data.set("skip_empty", true);
  if (found.has_unlabeled_rows) data.set("skip_unlabeled", true);
  return data;
}

/// A few hundred texts tell two checkpoints apart, and a few thousand are enough for any number.
double validation_share(int64_t texts) {
  return texts < 1'000 ? 0.2 : texts < 50'000 ? 0.1 : texts < 500'000 ? 0.02 : 0.005;
}

void set_optimizer(Json& config, const train::Experiment& draft, const train::HeadForm& head, bool is_new) {
  int64_t parameters = 0;
  for (const train::LayerSummary& layer : draft.model_facts().layers) parameters += layer.parameters;
  const Json faster = Json::Object{{"match", head.last_layer + ".*"}, {"lr", kNewHeadRate}};
  Json optimizer = Json::Object{
      {"type", "adamw"}, {"lr", (parameters < kSmallModel ? 2 : 1) * head.body_lr}, {"weight_decay", 0.01}};
  if (is_new) optimizer.set("groups", Json::Array{faster});
  config.set("optimizer", optimizer);
}

void set_schedule(Json& config, int64_t texts, const TemplateRequest& request) {
  constexpr int64_t kFewestSteps = 150;
  constexpr int64_t kMostStepsUnsaved = 1'000;
  const auto stated_or = [&](const char* key, int64_t usual) {
    const Json stated = stated_value(request, "train", key);
    return stated.is_number() ? std::max<int64_t>(stated.integer(), 1) : usual;
  };
  const int64_t batch_size = stated_or("batch_size", texts < 10'000 ? 16 : 32);
  const int64_t per_epoch = (texts + batch_size - 1) / batch_size;
  const int64_t epochs = stated_or(
      "epochs", std::clamp<int64_t>((kFewestSteps + per_epoch - 1) / per_epoch, texts < 100'000 ? 3 : 1, 20));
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

/// Returns what is to be predicted, in words.
std::string set_metrics(Json& config, const train::Experiment& draft) {
  const size_t classes = draft.preprocessing().classes().size();
  if (classes == 0) {
    config.set("metrics", Json::Array{"mae", "rmse", "r2"});
    return "a number";
  }
  // The loss rises while the answers still get better, and accuracy overlooks a rare class.
  config.set("metrics", Json::Array{"accuracy", "macro_f1"});
  if (config["data"].has("validation")) config.set("monitor", "macro_f1");
  return fmt::format("{} of {} classes", draft.data_info().target_shape.empty() ? "one" : "any", classes);
}

}  // namespace

Json classify_template(const TemplateRequest& request) {
  Json config = Json::Object{{"model", Json::Object{{"type", "pretrained"}, {"path", *request.model}}},
                             {"data", data_section(request)}};
  const Json resolved = resolve_template(config, request.assignments);
  const train::TransformersForm* form = train::hugging_face::form_of(resolved["model"]);
  if (form == nullptr || !train::encodes_texts(*form)) {
    fail<InputError>("--model: {} is a {} model; classifying texts takes an encoder such as BERT",
                     *request.model, resolved["model"]["type"].string());
  }
  std::optional<train::Experiment> draft(resolved);
  // Where a text may have any labels, an empty cell says that it has none.
  if (draft->preprocessing().values.has("multi_label") && config["data"].has("skip_unlabeled")) {
    config["data"].erase("skip_unlabeled");
    draft.emplace(resolve_template(config, request.assignments));
  }
  std::ranges::for_each(draft->warnings(), warn);

  const data::Split& split = draft->data();
  int64_t texts = split.train->size();
  if (split.validation) {
    config["data"].set("validation", resolved["data"]["validation"]);
  } else if (texts >= 10 && stated_value(request, "data", "validation").is_null()) {
    config["data"].set("validation", validation_share(texts));
    texts -= std::llround(validation_share(texts) * static_cast<double>(texts));
  }
  if (config["data"].has("validation") && config["data"]["validation"].is_number())
    config["data"].set("split", "stratified");
  const bool is_new = !draft->config()["init"]["skip"].strings().empty();
  set_optimizer(config, *draft, form->head.value(), is_new);
  set_schedule(config, texts, request);
  const std::string target = set_metrics(config, *draft);
  report(
      fmt::format("{} texts to train on, the longest of {} tokens, with {} to predict.\n{} head trains with "
                  "all layers.\n",
                  with_commas(texts), with_commas(draft->inputs().front().shape.back()), target,
                  is_new ? "A new" : "The model's own"));
  return config;
}

}  // namespace ramet::cli
