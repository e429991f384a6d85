#pragma once

// The metrics of one run.

#include <ramet/train/run/scores.h>

namespace ramet::train {

/// A metric's name, or an object with its "type" and options. It resolves to the object.
ValueTypePtr metric_value();

struct OutputMetric {
  std::string name;  ///< In the log.
  size_t output;
  Metric metric;
  bool capturable;
  std::string options;  ///< As `Monitor` has them.
};
using MetricList = std::vector<OutputMetric>;

/// Adds the `monitor` to `metrics`, if it is a metric that they lack.
void list_monitored_metric(Json& config);

/// Those that the config's `metrics` name, and those that their traits make a default. Each
/// applies to every output that it suits; if those are several, their names come before its own. `reported`
/// are the names of the task's means, which need no metric.
MetricList choose_metrics(const Json& config, const std::vector<Output>& outputs,
                          const std::vector<std::string>& reported);

/// The loss, the means that have a count, and the metrics that have terms in `sums`.
Scores finish_sums(const ScoreSums& sums, const MetricList& metrics);

}  // namespace ramet::train
