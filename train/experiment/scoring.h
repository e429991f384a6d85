#pragma once

#include <ramet/train/metrics/metric_list.h>

namespace ramet::train {

class Experiment;

/// What a run reports, and which of that it goes by.
struct Scoring {
  MetricList metrics = {};
  Monitor monitor = {};
};

/// Rejects a metric that does not suit the model, and a `monitor` that validation would not report.
Scoring choose_scoring(const Experiment& experiment, bool with_monitor);

}  // namespace ramet::train
