#pragma once

#include <ramet/nn/data_parallel.h>
#include <ramet/optim/optimizer.h>
#include <ramet/train/experiment/run_modules.h>

namespace ramet::train {

/// The modules that one optimizer updates on one replica, and how their gradients reach the other replicas.
class UpdateGroup {
 public:
  /// First that of the model and the modules that train with it, then one for each module with its own
  /// optimizer. `replicas` is null for a lone replica.
  static std::vector<UpdateGroup> all_of(const RunModules& modules, const Json& config,
                                         Communicator* replicas);

  /// That of the task's module; empty for the model's group.
  const std::string& name() const { return name_; }
  /// Whether an entry of a state is of the task's module.
  bool owns(std::string_view key) const { return !name_.empty() && key.starts_with(prefix_); }
  optim::Optimizer& optimizer() const { return *optimizer_; }

  /// Without `is_last`, gradients only add up on this replica. With it, they become the sum over all.
  void backward(const Tensor& loss, const Tensor& gradient, bool is_last);
  /// Stops or allows the gradients of its parameters that are not frozen.
  void take_gradients(bool on) const;

 private:
  UpdateGroup(const RunModules& modules, const RunModules::Member* own, const Json& config,
              Communicator* replicas);

  std::string name_;
  std::string prefix_;
  std::vector<Tensor> trainable_;
  std::unique_ptr<optim::Optimizer> optimizer_;
  std::unique_ptr<nn::GradientReducer> reducer_;
};

}  // namespace ramet::train
