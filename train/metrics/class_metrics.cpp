// Metrics of the class that is likeliest, or of how likely the true one is.

#include <ramet/core/ops.h>
#include <ramet/train/metrics/outputs.h>
#include <ramet/train/metrics/types.h>

namespace ramet::train {
namespace {

using enum Output::Kind;

constexpr int64_t kTop = 5;

Metric summed(decltype(Metric::terms) terms, decltype(Metric::finish) finish,
              Direction direction = Direction::HigherIsBetter) {
  return {
      .direction = direction, .terms = std::move(terms), .finish = std::move(finish), .in_training = true};
}

/// For each class or question: how often it was rightly predicted, how often it is true, and how often it was
/// predicted.
Tensor class_counts(const MetricInput& rows) {
  if (rows.actual.dim() == 2) {
    const Tensor said = rows.predicted > 0;
    return stack({logical_and(said, rows.actual).sum({0}), rows.actual.sum({0}), said.sum({0})});
  }
  const Tensor counted = (rows.actual >= 0).to(kFloat64);
  const Tensor actual = rows.actual.clamp(0);
  const Tensor said = rows.predicted.argmax(1);
  const Tensor none = zeros({rows.predicted.size(1)}, counted.options());
  return stack({index_add(none, 0, actual, counted * (said == actual)), index_add(none, 0, actual, counted),
                index_add(none, 0, said, counted)});
}

/// Nothing leaves the class out of the mean.
using ClassScore = std::optional<double> (*)(double hits, double actual, double predicted);

/// As in scikit-learn, a class that never occurs does not count, but a question that never holds counts as 0.
Metric mean_over_classes(const Output& output, ClassScore score) {
  return summed(class_counts, [score, counts_all = output.kind == YesOrNo](const Tensor& terms) -> double {
    const std::vector<double> counts = terms.to_vector<double>();
    const size_t classes = counts.size() / 3;
    double total = 0;
    double counted = 0;
    for (size_t i = 0; i < classes; ++i) {
      const std::optional<double> own = score(counts[i], counts[classes + i], counts[2 * classes + i]);
      total += own.value_or(0);
      counted += own || counts_all ? 1 : 0;
    }
    return counted > 0 ? total / counted : NAN;
  });
}

std::optional<double> ratio(double part, double whole) {
  return whole > 0 ? std::optional(part / whole) : std::nullopt;
}

Tensor accuracy_terms(const MetricInput& rows) {
  if (rows.actual.dim() == 2) {
    return sum_and_count(((rows.predicted > 0) == rows.actual).sum(),
                         full({}, rows.actual.numel(), rows.actual.device()));
  }
  return sum_and_count((rows.predicted.argmax(1) == rows.actual).sum(), (rows.actual >= 0).sum());
}

Tensor top_terms(const MetricInput& rows) {
  const Tensor actual = rows.actual.clamp(0).unsqueeze(1);
  const Tensor own = rows.predicted.gather(1, actual);
  // Among equal scores, scikit-learn puts the later class first.
  const Tensor is_later = arange(rows.predicted.size(1), actual.device()) > actual;
  const Tensor ahead =
      logical_or(rows.predicted > own, logical_and(rows.predicted == own, is_later)).sum({1});
  const Tensor counted = rows.actual >= 0;
  return sum_and_count(logical_and(ahead < kTop, counted).sum(), counted.sum());
}

Tensor surprise_terms(const MetricInput& rows) {
  const LossTerms terms = cross_entropy_terms(rows.predicted, rows.actual, {.ignore_index = -1});
  return sum_and_count(terms.sum, terms.weight);
}

}  // namespace

void add_class_metrics(MetricRegistry& metrics) {
  metrics.add(
      {"accuracy", "The share of predictions that are right. Each answer of yes or no counts as one."},
      [](const Json& metric, const Output& output) {
        require_output(metric, output, {Classes, YesOrNo});
        return summed(accuracy_terms, quotient);
      });
  metrics.add({"balanced_accuracy", "The mean recall of the classes that occur."}, [](const Json& metric,
                                                                                      const Output& output) {
    require_output(metric, output, {Classes});
    return mean_over_classes(output, [](double hits, double actual, double) { return ratio(hits, actual); });
  });
  metrics.add({"macro_f1", "The mean F1 score of the classes."},
              [](const Json& metric, const Output& output) {
                require_output(metric, output, {Classes, YesOrNo});
                return mean_over_classes(output, [](double hits, double actual, double predicted) {
                  return ratio(2 * hits, actual + predicted);
                });
              });
  metrics.add({"iou", "The mean of the classes' intersection over union, over all positions."},
              [](const Json& metric, const Output& output) {
                require_output(metric, output, {Classes, YesOrNo});
                return mean_over_classes(output, [](double hits, double actual, double predicted) {
                  return ratio(hits, actual + predicted - hits);
                });
              });
  metrics.add({"top5", "The share of true classes that are among the five likeliest."},
              [](const Json& metric, const Output& output) {
                require_output(metric, output, {Classes});
                return summed(top_terms, quotient);
              });
  metrics.add(
      {"perplexity", "The exponential of the mean cross-entropy, without class weights or label smoothing."},
      [](const Json& metric, const Output& output) {
        require_output(metric, output, {Classes});
        return summed(
            surprise_terms, [](const Tensor& terms) { return std::exp(quotient(terms)); },
            Direction::LowerIsBetter);
      });
}

}  // namespace ramet::train
