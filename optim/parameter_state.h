#pragma once

#include <ramet/optim/update_batch.h>

#include <string>
#include <unordered_map>

namespace ramet::optim {

/// The entries of a saved state that no parameter has taken yet, and what is wrong with those taken.
struct SavedState {
  std::unordered_map<std::string_view, Tensor> entries;
  std::vector<std::string> problems;
};

/// That of a parameter's state, and of the sums of its gradients.
inline DType state_dtype(const Tensor& parameter) { return promote_types(parameter.dtype(), kFloat32); }

/// `source` with `dtype`, and with the device and the memory order of `like`.
Tensor laid_out_like(const Tensor& source, const Tensor& like, DType dtype);

/// One parameter, and what an optimizer remembers about it.
class ParameterState {
 public:
  ParameterState(std::string name, Tensor parameter)
      : name_(std::move(name)), parameter_(std::move(parameter)) {}

  const std::string& name() const { return name_; }
  const Tensor& parameter() const { return parameter_; }
  bool needs_update() const { return parameter_.requires_grad() && parameter_.grad().defined(); }

  /// Brings the gradient and the state into the form that the kernels take. As a rule nothing is copied.
  kernels::UpdateOperands begin_update(const detail::StateLayout& layout);
  void end_update(const kernels::UpdateOperands& operands);

  /// Makes the state that `rule` declares, and moves it to where the parameter is. It comes before `update`.
  void fit_declared_state(const detail::AnyUpdateRule& rule);
  /// `gradient_scale` may be undefined.
  void update(const detail::AnyUpdateRule& rule, double lr, const Tensor& gradient_scale);

  void save(const detail::StateLayout& layout, NamedTensors& out) const;
  /// The same parameter with the state that it takes out of `saved`.
  ParameterState restored(const detail::StateLayout& layout, SavedState& saved) const;

 private:
  std::string key(std::string_view slot) const { return name_ + '.' + std::string(slot); }
  Tensor checked_gradient() const;
  void fit_state(const detail::StateLayout& layout, const Tensor& target);
  /// Empty without a rule. All entries have their sizes.
  std::vector<StateTensor> declarations(const detail::AnyUpdateRule* rule) const;
  /// Not initialised.
  Tensor allocate(const StateTensor& declared) const;

  std::string name_;
  Tensor parameter_;
  // A fused optimizer uses the first, and a rule the second.
  std::array<Tensor, functors::kUpdateSlots> state_;
  NamedTensors declared_state_;
  int64_t steps_ = 0;
};

}  // namespace ramet::optim
