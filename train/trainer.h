#pragma once

#include <ramet/train/replica.h>

namespace ramet::train {

/// Hears how training goes. Steps are those completed.
class TrainListener {
 public:
  virtual ~TrainListener() = default;

  virtual void on_start(const Experiment& /*experiment*/, const Footprint& /*footprint*/, int64_t /*step*/) {}
  /// After every step. `recent_loss` waits for the device, so call it seldom.
  virtual void on_step(int64_t /*step*/, const std::function<double()>& /*recent_loss*/) {}
  virtual void on_train_metrics(int64_t /*step*/, const Metrics& /*metrics*/, double /*lr*/) {}
  virtual void on_validation(int64_t /*step*/, const Metrics& /*metrics*/, bool /*is_best*/) {}
  virtual void on_warning(const std::string& /*message*/) {}
  /// Asked before each step. If true, training saves a checkpoint and returns.
  virtual bool should_stop() { return false; }
};

struct TrainOptions {
  /// Goes on from the run folder's newest checkpoint, if it has one. Otherwise such a folder is refused.
  bool resume = false;
  /// Ends at this step, with the schedule of the whole run.
  std::optional<int64_t> stop_after = {};
};

struct TrainResult {
  RunState state = {};
  int64_t total_steps = 0;
  std::filesystem::path checkpoint = {};
};

/// Trains as the resolved `config` says, and writes the run folder. It returns with a checkpoint of the last
/// step; a loss or a weight that is not finite is an `Error` instead.
TrainResult train(Json config, const TrainOptions& options, TrainListener& listener);

}  // namespace ramet::train
