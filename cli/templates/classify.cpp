// Fine-tuning an encoder on a file of texts and their labels.

#include <fmt/format.h>
#include <ramet/cli/templates/text_data.h>
#include <ramet/cli/text.h>
#include <ramet/train/experiment/head.h>
#include <ramet/train/hub/model_path.h>

#include <algorithm>

namespace ramet::cli {
namespace {

using train::Json;

constexpr double kNewHeadRate = 1e-3;

data::TextSurvey find_columns(const TemplateRequest& request) {
  const data::TextColumns stated = stated_columns(request);
  data::TextSurvey found = data::survey_texts(*request.data, stated, table_form(request));
  if (stated.texts.empty())
    report(fmt::format("The texts are in the {}; --text picks others.\n", columns_text(found.texts)));
  if (stated.target.empty())
    report(fmt::format("The target is the {}; --target picks another.\n", columns_text(found.target)));
  return found;
}

/// Returns what is to be predicted, in words.
std::string set_metrics(Json& config, const train::Experiment& draft) {
  const size_t classes = draft.preprocessing().classes().size();
  if (classes == 0 && draft.outputs().front().kind != train::Output::Kind::Values) {
    config.set("metrics", Json::Array{"accuracy"});
    return "the probability of a 1";
  }
  if (classes == 0) {
    config.set("metrics", Json::Array{"mae", "rmse", "r2"});
    return "a number";
  }
  // The loss rises while the answers still get better, and accuracy overlooks a rare class.
  config.set("metrics", Json::Array{"accuracy", "macro_f1"});
  if (config["data"].has("validation")) config.set("monitor", "macro_f1");
  return fmt::format("{} of {} classes", draft.data_info().target_shape.empty() ? "one" : "any", classes);
}

/// Whether the folder's head has one logit, as a reranker's has, and the data says 0 or 1.
bool tunes_lone_logit(const train::Experiment& draft) {
  if (draft.preprocessing().classes() != std::vector<std::string>{"0", "1"} ||
      !draft.data_info().target_shape.empty())
    return false;
  const Json& config = draft.config();
  const auto labels = train::labels_of_folder(
      config["model"], train::hub::folder_of(config["init"]["weights"], train::hub::Need::Settings));
  return labels && labels->size == 1 && labels->kind != train::Output::Kind::Values;
}

}  // namespace

Json classify_template(const TemplateRequest& request) {
  Json config = encoder_config(request, find_columns(request));
  const Json resolved = resolve_template(config, request.assignments);
  const train::HeadForm& head = encoder_head(resolved, request, "classifying texts");
  std::optional<train::Experiment> draft(resolved);
  // Where a text may have any labels, an empty cell says that it has none.
  if (draft->preprocessing().values.has("multi_label") && config["data"].has("skip_unlabeled")) {
    config["data"].erase("skip_unlabeled");
    draft.emplace(resolve_template(config, request.assignments));
  }
  if (!resolved.has("loss") && resolved["init"]["skip"].strings().empty() &&
      !resolved["data"].has("multi_label") && tunes_lone_logit(*draft)) {
    config.set("loss", Json::Object{{"type", "bce_with_logits"}});
    draft.emplace(resolve_template(config, request.assignments));
  }
  std::ranges::for_each(draft->warnings(), warn);

  const int64_t texts = set_validation(config, *draft, request);
  if (config["data"].has("validation") && config["data"]["validation"].is_number())
    config["data"].set("split", "stratified");
  const bool is_new = !draft->config()["init"]["skip"].strings().empty();
  Json& optimizer = config.set("optimizer", encoder_optimizer(*draft, head));
  const Json faster = Json::Object{{"match", head.last_layer + ".*"}, {"lr", kNewHeadRate}};
  if (is_new) optimizer.set("groups", Json::Array{faster});
  set_encoder_schedule(config, texts, texts < 10'000 ? 16 : 32, request);
  const std::string target = set_metrics(config, *draft);
  report(
      fmt::format("{} texts to train on, the longest of {} tokens, with {} to predict.\n{} head trains with "
                  "all layers.\n",
                  with_commas(texts), with_commas(draft->inputs().front().shape.back()), target,
                  is_new ? "A new" : "The model's own"));
  return config;
}

}  // namespace ramet::cli
