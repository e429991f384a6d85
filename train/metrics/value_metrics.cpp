// Metrics of a regression, in the target's unit.

#include <ramet/core/ops.h>
#include <ramet/train/metrics/types.h>

namespace ramet::train {
namespace {

Tensor mean_terms(const Tensor& errors) {
  return sum_and_count(errors.sum(), full({}, errors.numel(), {kFloat64, errors.device()}));
}

/// [1, 4, columns]: the rows, the targets' mean, their squared deviations from it, and the squared errors.
/// Plain sums of squares would lose the variance of targets that lie far from 0.
Tensor moments(const MetricInput& rows) {
  // The mean of equal numbers can differ from them by rounding, but that of zeros cannot.
  const Tensor shifted = rows.actual - rows.actual[0];
  const Tensor mean = shifted.mean({0});
  return stack({full_like(mean, rows.actual.size(0)), mean + rows.actual[0], square(shifted - mean).sum({0}),
                square(rows.predicted - rows.actual).sum({0})})
      .unsqueeze(0);
}

double r2(const Tensor& terms) {
  const std::vector<Tensor> parts = terms.unbind(1);
  const Tensor& counts = parts[0];
  const Tensor total = counts.sum({0});
  if (total[0].item<double>() < 2) return NAN;
  const Tensor means = parts[1] - parts[1][0];
  const Tensor spread = (parts[2] + counts * square(means - (counts * means).sum({0}) / total)).sum({0});
  const Tensor errors = parts[3].sum({0});
  // As in scikit-learn, a constant target gives 1 if it is met exactly, and else 0.
  return where(spread > 0, 1 - errors / spread, (errors == 0).to(kFloat64)).mean().item<double>();
}

bool is_regression(const Output& output) {
  return output.kind == Output::Kind::Values && !output.target.empty();
}

}  // namespace

void add_value_metrics(MetricRegistry& metrics) {
  const auto always = [](const Metric& made) {
    return [made](const Json& metric, const Output& output) {
      require_output(metric, output, {Output::Kind::Values});
      return made;
    };
  };
  metrics.add(
      {.name = "mae",
       .help = "The mean absolute error. Every regression reports it.",
       .traits = MetricTraits{is_regression}},
      always({.terms = [](const MetricInput& rows) { return mean_terms(abs(rows.predicted - rows.actual)); },
              .finish = quotient,
              .in_training = true}));
  metrics.add(
      {.name = "rmse",
       .help = "The root of the mean squared error over all values. Every regression reports it.",
       .traits = MetricTraits{is_regression}},
      always(
          {.terms = [](const MetricInput& rows) { return mean_terms(square(rows.predicted - rows.actual)); },
           .finish = [](const Tensor& terms) { return std::sqrt(quotient(terms)); },
           .in_training = true}));
  metrics.add({"r2", "The share of the target's variance that is explained; for several targets, its mean."},
              always({Direction::HigherIsBetter, moments, r2, Metric::Combine::Concatenate}));
}

}  // namespace ramet::train
