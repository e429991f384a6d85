#pragma once

#include <ramet/core/tensor.h>
#include <ramet/optim/schedule.h>

#include <deque>
#include <memory>
#include <optional>
#include <string_view>

namespace ramet::detail {
class AnyUpdateRule;
struct StateLayout;
struct UpdateBatch;
}  // namespace ramet::detail

namespace ramet::optim {

/// Updates named parameters from their gradients, in one fused pass for each group and device.
///
/// A parameter that is frozen or has no gradient gets no update, no decay and no state. A sparse gradient
/// updates and decays only its rows. State follows a parameter that moves to another device or dtype, and is
/// float32 for 16-bit parameters.
///
/// To write an optimizer of your own, see `RuleOptimizer`.
class Optimizer {
 public:
  virtual ~Optimizer();

  void step();
  /// A step in which each group's rate is `schedule(its lr, step_index)`.
  void step(const Schedule& schedule, int64_t step_index);
  /// Makes each step clip as `clip_grad_norm_` does, but inside the update, which saves a pass. The gradients
  /// themselves keep their values.
  void set_max_grad_norm(std::optional<double> max_norm);
  /// Drops the gradients.
  void zero_grad();

  const std::vector<Tensor>& parameters() const;

  /// "NAME.step" (int64) and PyTorch's tensors, such as "NAME.exp_avg", for each parameter that has been
  /// updated. The tensors are the live state, not copies. Options are not included.
  NamedTensors state_dict() const;
  /// Replaces all state with a copy of `state`. If anything does not fit, nothing changes and an `InputError`
  /// lists it all.
  void load_state_dict(const NamedTensors& state);

 protected:
  /// A tensor that is listed twice is updated once, under its first name.
  explicit Optimizer(const NamedTensors& parameters);
  Optimizer(Optimizer&&) noexcept;
  Optimizer& operator=(Optimizer&&) noexcept;

  void split_group(std::string_view pattern);

 private:
  friend class ShardedOptimizer;
  struct Impl;

  // Group 0 has the parameters that no other group took.
  virtual double base_lr(size_t group) const = 0;
  // A fused optimizer overrides the next two, and any other the third. The first and the third also check
  // the group's options.
  virtual detail::StateLayout state_layout(size_t group) const;
  virtual void update(size_t /*group*/, double /*lr*/, const detail::UpdateBatch& /*batch*/) const {}
  virtual std::shared_ptr<const detail::AnyUpdateRule> update_rule(size_t /*group*/) const { return nullptr; }

  /// `factor` gets the largest norm that is allowed, if there is one, and says what to scale the gradients
  /// by.
  void step_clipped_by(const Schedule& schedule, int64_t step_index,
                       const std::function<Tensor(double)>& factor);
  void update_one_device(size_t group, const Tensor& gradient_scale);

  std::unique_ptr<Impl> impl_;
};

/// An optimizer with its type of options, which may be changed between steps.
template <class Options>
class OptimizerWith : public Optimizer {
 public:
  /// Group 0 has the parameters that no other group took; the rest are numbered as they were added.
  Options& options(size_t group = 0) { return groups_.at(group); }
  const Options& options(size_t group = 0) const { return groups_.at(group); }

  /// Gives the parameters whose names fit the glob `pattern` (`*`, `?`) their own copy of group 0's options:
  /// `optimizer.add_group("*.bias").weight_decay = 0`. A parameter stays in the first group that takes it.
  /// A pattern that fits no name is an `InputError`.
  Options& add_group(std::string_view pattern) {
    split_group(pattern);
    return groups_.emplace_back(groups_.front());
  }

 protected:
  OptimizerWith(const NamedTensors& parameters, const Options& options)
      : Optimizer(parameters), groups_{options} {}

 private:
  double base_lr(size_t group) const final { return groups_[group].lr; }

  std::deque<Options> groups_;  // Not a vector, so that references outlive `add_group`.
};

}  // namespace ramet::optim
