#pragma once

#include <ramet/train/loop/footprint.h>
#include <ramet/train/loop/team.h>

namespace ramet::train {

/// Hears how training goes, on the thread of the first replica. Steps are those completed. In a process other
/// than rank 0, only `stop_request` is called.
class TrainListener {
 public:
  virtual ~TrainListener() = default;

  virtual void on_start(const Experiment& /*experiment*/, const Footprint& /*footprint*/,
                        const Placement& /*placement*/, int64_t /*step*/) {}
  /// After every step. `recent_loss` may wait for the device, so call it seldom.
  virtual void on_step(int64_t /*step*/, const std::function<double()>& /*recent_loss*/) {}
  virtual void on_train_metrics(int64_t /*step*/, const Scores& /*metrics*/, double /*lr*/) {}
  virtual void on_validation(int64_t /*step*/, const Scores& /*metrics*/, bool /*is_best*/) {}
  virtual void on_warning(const std::string& /*message*/) {}
  /// Asked before each step and each batch of validation, on any replica's thread. On anything but 0, such as
  /// a signal's number, all processes save and return.
  virtual int stop_request() { return 0; }
};

struct TrainOptions {
  /// Goes on from the run folder's newest checkpoint, if it has one. Otherwise such a folder is refused.
  bool resume = false;
  /// Ends at this step, with the schedule of the whole run.
  std::optional<int64_t> stop_after = {};
};

/// Processes other than rank 0 get only the `stop_request`.
struct TrainResult {
  RunState state = {};
  int64_t total_steps = 0;
  std::filesystem::path checkpoint = {};
  bool finished = false;       ///< Whether a resume would have nothing left to do.
  bool stopped_early = false;  ///< By `early_stopping`.
  int stop_request = 0;
};

/// Trains as the resolved `config` says, and writes the run folder. It returns with a checkpoint of the last
/// step; a loss or a weight that is not finite is an `Error` instead. So is data that cannot be read, or a
/// run folder that is deleted, but only after the progress has been saved. Under `mpirun` every process calls
/// it.
TrainResult train(Json config, const TrainOptions& options, TrainListener& listener);

}  // namespace ramet::train
