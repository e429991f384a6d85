#pragma once

#include <ramet/core/communicator.h>
#include <ramet/nn/module.h>
#include <ramet/train/loop/split_state.h>

namespace ramet::train {

/// A moving average of a model's parameters and buffers. All replicas make the same calls.
class MovingAverage {
 public:
  // It starts from `saved`, or if that is empty from `model`, which must outlive it.

  /// Each replica holds all of it.
  static std::unique_ptr<MovingAverage> whole(nn::Module& model, const NamedTensors& saved);
  /// Each replica holds a share of the parameters' averages.
  static std::unique_ptr<MovingAverage> sharded(nn::Module& model, const NamedTensors& saved,
                                                Communicator& replicas, int simulated_replicas);

  virtual ~MovingAverage() = default;

  virtual void update(double decay) = 0;
  /// Calls `use` with a module that has the average's values. If that throws, the model may be left with
  /// them.
  virtual void lend(const std::function<void(nn::Module&)>& use) = 0;
  /// Under the names of the model's state dict.
  virtual SplitState state() const = 0;
};

}  // namespace ramet::train
