#pragma once

#include <ramet/nn/data_parallel.h>
#include <ramet/optim/sharded_optimizer.h>
#include <ramet/train/experiment/run_modules.h>

namespace ramet::train {

/// The modules that one optimizer updates on one replica, and how their gradients reach the other replicas.
class UpdateGroup {
 public:
  /// First that of the model and the modules that train with it, then one for each module with its own
  /// optimizer. With `sharding`, this replica updates only its share.
  static std::vector<UpdateGroup> all_of(const RunModules& modules, const Json& config,
                                         Communicator& replicas,
                                         const std::optional<optim::ShardingOptions>& sharding);

  /// That of the task's module; empty for the model's group.
  const std::string& name() const { return name_; }
  /// Whether an entry of a state is of the task's module.
  bool owns(std::string_view key) const { return !name_.empty() && key.starts_with(prefix_); }
  const optim::Optimizer& optimizer() const { return *optimizer_; }
  /// Null unless it is sharded.
  optim::ShardedOptimizer* sharded() const { return sharded_.get(); }
  /// Every tensor that may have a gradient after `sum_gradients`.
  std::vector<Tensor> leaves() const;
  /// Of the gradients that this replica holds together in a step of so many parts.
  int64_t gradient_bytes(size_t own_parts) const;

  /// Runs a backward from `gradient` for each of this replica's parts, whose loss `forward` gives by their
  /// number here. It ends with the sum over the `parts` of all replicas.
  void sum_gradients(int64_t parts, size_t own_parts, const Tensor& gradient,
                     const std::function<Tensor(size_t)>& forward);
  /// Updates the weights of all replicas, and drops the gradients.
  void step(const optim::Schedule& schedule, int64_t step);
  /// From the whole state.
  void load_state(const NamedTensors& state);
  /// Stops or allows the gradients of its parameters that are not frozen.
  void take_gradients(bool on) const;

 private:
  UpdateGroup(const RunModules& modules, const RunModules::Member* own, const Json& config,
              Communicator& replicas, const std::optional<optim::ShardingOptions>& sharding);

  std::string name_;
  std::string prefix_;
  std::vector<Tensor> trainable_;
  std::unique_ptr<optim::Optimizer> optimizer_;
  // At most one of these two is set.
  std::unique_ptr<nn::GradientReducer> reducer_;
  std::unique_ptr<optim::ShardedOptimizer> sharded_;
  bool shards_gradients_;
};

}  // namespace ramet::train
