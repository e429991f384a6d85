#include <fmt/ranges.h>
#include <ramet/core/ops.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/train/metrics/outputs.h>
#include <ramet/train/metrics/ranking_metrics.h>
#include <ramet/train/metrics/types.h>

#include <algorithm>

namespace ramet::train {
namespace {

using enum Output::Kind;
using Summary = double (*)(std::span<const Threshold>);

/// The class that counts as positive, where there is one such.
std::optional<int64_t> positive_class(const Json& metric, const Output& output) {
  const Json* stated = metric.find("positive");
  if (stated == nullptr)
    return output.kind == Classes && columns_of(output) == 2 ? std::optional(1) : std::nullopt;
  if (output.kind != Classes) stated->reject("this is for a model that predicts classes");
  const std::string name = stated->is_string() ? stated->string() : stated->dump();
  const auto found = std::ranges::find(output.class_names, name);
  if (found == output.class_names.end())
    stated->reject(fmt::format("there is no class {}; {}", stated->dump(),
                               suggestion(name, output.class_names, "classes")));
  return found - output.class_names.begin();
}

/// The mean of `summary` over the columns for which it is defined, each against the rest.
Metric ranking_metric(const Json& metric, const Output& output, Summary summary) {
  require_output(metric, output, {Classes, YesOrNo});
  if (output.is_tokens) metric.reject("this would have to keep a score for each token at each position");
  const std::optional<int64_t> positive = positive_class(metric, output);
  // The sign says whether a row is positive, which halves what has to be kept.
  const auto terms = [output, positive](const MetricInput& rows) {
    const Tensor scores = probabilities_or_values(output, rows.predicted);
    const Tensor holds = output.kind == Classes
                             ? rows.actual.unsqueeze(1) == arange(scores.size(1), scores.device())
                             : rows.actual;
    const Tensor signed_scores = where(holds, scores, -scores);
    return positive ? signed_scores.narrow(1, *positive, 1) : signed_scores;
  };
  // The area under the ROC curve is the same for either of two classes.
  const std::string guessed =
      positive && !metric.has("positive") && summary != area_under_roc ? output.class_names[*positive] : "";
  const auto finish = [summary, guessed](const Tensor& signed_scores) -> double {
    double total = 0;
    double counted = 0;
    for (const Tensor& column : signed_scores.unbind(1)) {
      std::vector<Ranked> rows;
      for (const double score : column.to_vector<double>())
        rows.push_back({std::abs(score), !std::signbit(score)});
      const std::vector<Threshold> thresholds = thresholds_of(std::move(rows));
      if (!guessed.empty() && thresholds.back().positives > 2 * thresholds.back().negatives) {
        warn_once(
            "positive",
            fmt::format(
                R"(average_precision scores the class {}, which is by far the commoner one; its option "positive" names the other)",
                Json(guessed).dump()));
      }
      const double own = summary(thresholds);
      total += std::isnan(own) ? 0 : own;
      counted += std::isnan(own) ? 0 : 1;
    }
    return counted > 0 ? total / counted : NAN;
  };
  return {Direction::HigherIsBetter, terms, finish, Metric::Combine::Concatenate};
}

}  // namespace

std::vector<Threshold> thresholds_of(std::vector<Ranked> rows) {
  // Such scores have no order. The loss is then not finite either, which ends the run.
  std::erase_if(rows, [](const Ranked& row) { return std::isnan(row.score); });
  std::ranges::sort(rows, std::greater(), &Ranked::score);
  std::vector<Threshold> thresholds(1);
  Threshold reached;
  for (size_t i = 0; i < rows.size(); ++i) {
    ++(rows[i].is_positive ? reached.positives : reached.negatives);
    if (i + 1 == rows.size() || rows[i + 1].score != rows[i].score) thresholds.push_back(reached);
  }
  return thresholds;
}

double area_under_roc(std::span<const Threshold> thresholds) {
  double area = 0;
  for (size_t i = 1; i < thresholds.size(); ++i) {
    const Threshold& before = thresholds[i - 1];
    area += (thresholds[i].negatives - before.negatives) * (thresholds[i].positives + before.positives) / 2;
  }
  const double pairs = thresholds.back().positives * thresholds.back().negatives;
  return pairs > 0 ? area / pairs : NAN;
}

double average_precision(std::span<const Threshold> thresholds) {
  double total = 0;
  for (size_t i = 1; i < thresholds.size(); ++i) {
    const auto [positives, negatives] = thresholds[i];
    total += (positives - thresholds[i - 1].positives) * positives / (positives + negatives);
  }
  return thresholds.back().positives > 0 ? total / thresholds.back().positives : NAN;
}

void add_ranking_metrics(MetricRegistry& metrics) {
  const Options options{
      {"positive", value::either(value::string(), value::integer()), kUnset,
       "The class to score against the rest. By default that is the second of two, and with more the "
       "result is the mean over those that occur."}};
  metrics.add({"auc", "The area under the ROC curve.", options},
              [](const Json& metric, const Output& output) {
                return ranking_metric(metric, output, area_under_roc);
              });
  metrics.add({"average_precision", "The mean precision at the scores of the positive samples.", options},
              [](const Json& metric, const Output& output) {
                return ranking_metric(metric, output, average_precision);
              });
}

}  // namespace ramet::train
