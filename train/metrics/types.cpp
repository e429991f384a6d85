#include <fmt/ranges.h>
#include <ramet/core/ops.h>
#include <ramet/train/metrics/types.h>

#include <algorithm>

namespace ramet::train {
namespace {

void add_built_in_metrics(MetricRegistry& metrics) {
#define RAMET_ADD(name) add_##name(metrics);
  RAMET_BUILT_IN_METRICS(RAMET_ADD)
#undef RAMET_ADD
}

const char* noun(Output::Kind kind) {
  if (kind == Output::Kind::Values) return "numbers";
  return kind == Output::Kind::Classes ? "classes" : "several answers of yes or no";
}

}  // namespace

MetricRegistry& metric_types() {
  static MetricRegistry registry("metric", add_built_in_metrics);
  return registry;
}

void require_output(const Json& metric, const Output& output, std::initializer_list<Output::Kind> kinds) {
  const std::string& name = metric["type"].string();
  if (std::ranges::count(kinds, output.kind) == 0) {
    std::vector<const char*> nouns(kinds.size());
    std::ranges::transform(kinds, nouns.begin(), noun);
    metric.reject(fmt::format("{} is for a model that predicts {}, and this one predicts {}", name,
                              fmt::join(nouns, " or "), noun(output.kind)));
  }
  if (output.target.empty())
    metric.reject(fmt::format("{} needs a target for each of the model's outputs, and there is none", name));
}

Tensor sum_and_count(const Tensor& sum, const Tensor& count) {
  return stack({sum.to(kFloat64), count.to(kFloat64)});
}

}  // namespace ramet::train
