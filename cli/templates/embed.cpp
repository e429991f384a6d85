// Tuning a sentence model on a file of pairs.

#include <ramet/cli/templates/text_data.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/data/table/cells.h>

#include <algorithm>

namespace ramet::cli {
namespace {

using train::Json;

data::PairSurvey find_pairs(const TemplateRequest& request) {
  const std::vector<std::string> stated = stated_columns(request).texts;
  if (stated.size() == 1 || stated.size() > 3)
    fail<InputError>("--text: name two columns, an anchor and its positive, or three with a hard negative");
  data::PairSurvey found = data::survey_pairs(*request.data, stated, table_form(request));
  if (found.grade) {
    const std::string doubt = fmt::format("{}: each row counts as a match, whatever the column {} says of it",
                                          request.data->string(), data::in_quotes(*found.grade));
    if (stated.empty()) {
      fail<InputError>(
          "{}. Keep only the rows that match, and name their columns with --text. To learn that column, use "
          "`ramet init classify`",
          doubt);
    }
    warn(doubt);
  }
  const std::string negatives =
      found.texts.size() > 2 ? ", with hard negatives in " + data::in_quotes(found.texts[2]) : "";
  report(fmt::format("Each text in the column {} is to find its own in {}{}{}.\n",
                     data::in_quotes(found.texts[0]), data::in_quotes(found.texts[1]), negatives,
                     stated.empty() ? "; --text picks others" : ""));
  return found;
}

/// A larger batch has more negatives, and leaves fewer steps.
int64_t batch_size_for(int64_t pairs) { return pairs < 5'000 ? 32 : pairs < 100'000 ? 64 : 128; }

}  // namespace

Json embed_template(const TemplateRequest& request) {
  Json config = encoder_config(request, find_pairs(request));
  config.set("task", Json::Object{{"type", "contrastive"}});
  const Json resolved = resolve_template(config, request.assignments);
  const train::HeadForm& head = encoder_head(resolved, request, "embedding texts");
  const train::Experiment draft(resolved);
  std::ranges::for_each(draft.warnings(), warn);

  const int64_t pairs = set_validation(config, draft, request);
  if (pairs < 2)
    fail<InputError>("{}: a pair's negatives are the other pairs, and there is only one",
                     request.data->string());
  config.set("optimizer", encoder_optimizer(draft, head));
  set_encoder_schedule(config, pairs, batch_size_for(pairs), request);
  // It moves with every rank, and the accuracy only with the first.
  if (config["data"].has("validation")) config.set("monitor", "mrr");
  report(fmt::format("{} pairs to train on, the longest text of {} tokens. An embedding has {} values.\n",
                     with_commas(pairs), with_commas(draft.inputs().front().shape.back()),
                     with_commas(draft.outputs().front().shape.back())));
  return config;
}

}  // namespace ramet::cli
