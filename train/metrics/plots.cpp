#include <ramet/core/ops.h>
#include <ramet/core/random.h>
#include <ramet/train/metrics/outputs.h>
#include <ramet/train/metrics/plots.h>
#include <ramet/train/metrics/ranking_metrics.h>

#include <cmath>
#include <utility>

namespace ramet::train {
namespace {

using enum Output::Kind;

constexpr int64_t kMostCurves = 20;
constexpr int64_t kMostScatterPlots = 4;
/// Enough that a rare class keeps its samples.
constexpr int64_t kScoresOfCurves = 1'000'000;
constexpr int64_t kSamplesOfScatterPlot = 1'000;
/// A curve keeps a point each time its two rates together have grown by this much.
constexpr double kResolution = 0.005;

double rounded(double rate) { return std::round(rate * 1e4) / 1e4; }

Json roc_points(std::span<const Threshold> thresholds) {
  const Threshold& all = thresholds.back();
  const auto progress = [&](const Threshold& at) {
    return at.negatives / all.negatives + at.positives / all.positives;
  };
  Json::Array points;
  double kept = -1;
  for (size_t i = 0; i < thresholds.size(); ++i) {
    // A point stays if the curve would have moved too far by the next one.
    if (i + 1 < thresholds.size() && progress(thresholds[i + 1]) - kept <= kResolution) continue;
    kept = progress(thresholds[i]);
    points.emplace_back(Json::Array{rounded(thresholds[i].negatives / all.negatives),
                                    rounded(thresholds[i].positives / all.positives)});
  }
  return points;
}

}  // namespace

bool can_plot(const Output& output) {
  return !output.target.empty() && !output.is_tokens && positions_of(output) == 1 &&
         columns_of(output) <= (output.kind == Values ? kMostScatterPlots : kMostCurves);
}

bool is_plotted(const Output& output, int64_t sample, int64_t samples) {
  const int64_t most = output.kind == Values ? kSamplesOfScatterPlot : kScoresOfCurves / columns_of(output);
  return samples <= most || std::cmp_less(derive_key(0, sample) % samples, most);
}

Tensor plot_terms(const Output& output, const MetricInput& rows) {
  const Tensor predicted = probabilities_or_values(output, rows.predicted);
  const Tensor& actual = rows.actual;
  return stack(
      {predicted, (output.kind == Classes ? one_hot(actual, predicted.size(1)) : actual).to(kFloat64)}, 1);
}

Json::Array make_plots(const Output& output, const Tensor& terms) {
  const auto plot = [&](const char* kind) -> Json {
    return Json::Object{{"kind", kind}, {"output", output.name}, {"samples", terms.size(0)}};
  };
  const int64_t columns = terms.size(2);
  Json::Array plots;
  Json::Array curves;
  for (int64_t column = 0; column < columns; ++column) {
    const std::vector<double> predicted = terms.select(2, column).select(1, 0).to_vector<double>();
    const std::vector<double> actual = terms.select(2, column).select(1, 1).to_vector<double>();
    if (output.kind == Values) {
      Json& scatter = plots.emplace_back(plot("predicted_against_true"));
      scatter.set("name", columns == 1 ? output.value_name : "value_" + std::to_string(column));
      scatter.set("true", Json::array_of(actual));
      scatter.set("predicted", Json::array_of(predicted));
      continue;
    }
    std::vector<Ranked> rows(actual.size());
    for (size_t i = 0; i < rows.size(); ++i) rows[i] = {predicted[i], actual[i] > 0};
    const std::vector<Threshold> thresholds = thresholds_of(std::move(rows));
    const double area = area_under_roc(thresholds);
    if (std::isnan(area)) continue;
    const bool is_named = column < std::ssize(output.class_names);
    curves.emplace_back(Json::Object{{"name", is_named ? output.class_names[column] : std::to_string(column)},
                                     {"area", area},
                                     {"points", roc_points(thresholds)}});
  }
  if (!curves.empty()) plots.emplace_back(plot("roc")).set("curves", std::move(curves));
  return plots;
}

}  // namespace ramet::train
