#include <ramet/core/guards.h>
#include <ramet/core/op.h>
#include <ramet/core/ops.h>
#include <ramet/core/random.h>
#include <ramet/core/runtime/bf16_weight_cache.h>
#include <ramet/core/strides.h>
#include <ramet/optim/parameter_state.h>

#include <algorithm>

namespace ramet::optim {
namespace {

Tensor copy_like(const Tensor& source, const Tensor& like, DType dtype) {
  return empty_like(like, dtype).copy_(source);
}

/// Numbers the slices that a sparse tensor's indices point to.
Tensor row_numbers(const Tensor& sparse) {
  const Tensor indices = sparse.indices();
  Tensor rows = indices[0];
  for (int64_t dim = 1; dim < sparse.sparse_dim(); ++dim) rows = rows * sparse.size(dim) + indices[dim];
  return rows.contiguous();
}

/// Undefined if there is none.
Tensor find_tensor(const NamedTensors& tensors, std::string_view name) {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  return found != tensors.end() ? found->tensor : Tensor();
}

/// Calls a rule, which does not know the parameter's name, and adds that to its errors.
template <class Call>
auto on_behalf_of(const std::string& name, const Call& call) {
  try {
    return call();
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const InputError& error) {
    fail<InputError>("optimizer: {}: {}", name, error.what());
  } catch (const Error& error) {
    fail("optimizer: {}: {}", name, error.what());
  }
}

}  // namespace

Tensor laid_out_like(const Tensor& source, const Tensor& like, DType dtype) {
  const bool fits = source.dtype() == dtype && source.device() == like.device() &&
                    same_strides(like.sizes(), source.strides(), like.strides());
  return fits ? source : copy_like(source, like, dtype);
}

Tensor ParameterState::checked_gradient() const {
  Tensor gradient = parameter_.grad();
  RAMET_CHECK(gradient.sizes() == parameter_.sizes(), "optimizer: {} is {}, but its gradient is {}", name_,
              parameter_.sizes(), gradient.sizes());
  return gradient;
}

kernels::UpdateOperands ParameterState::begin_update(const detail::StateLayout& layout) {
  Tensor gradient = checked_gradient();
  if (gradient.is_sparse() && (layout.moves_all_rows || gradient.is_meta())) gradient = gradient.to_dense();

  const bool in_place = gradient.is_sparse() ? parameter_.is_contiguous() : is_dense(parameter_);
  const Tensor target = in_place ? parameter_ : parameter_.contiguous();
  fit_state(layout, target);

  Tensor rows;
  if (gradient.is_sparse()) {
    const Tensor distinct = gradient.coalesce();
    rows = row_numbers(distinct).to(target.device());
    gradient = distinct.values().to(target.device(), target.dtype()).contiguous();
  } else {
    gradient = laid_out_like(gradient, target, target.dtype());
  }
  return {.parameter = target,
          .gradient = gradient,
          .state = state_,
          .rows = rows,
          .step = steps_ + 1,
          .rounded = Bf16WeightCache::for_update(target)};
}

void ParameterState::end_update(const kernels::UpdateOperands& operands) {
  if (!operands.parameter.is_same(parameter_)) parameter_.copy_(operands.parameter);
  mark_written(parameter_);
  if (operands.rounded.defined()) Bf16WeightCache::updated(parameter_);
  steps_ = operands.step;
}

void ParameterState::fit_state(const detail::StateLayout& layout, const Tensor& target) {
  for (size_t slot = 0; slot < state_.size(); ++slot) {
    Tensor& state = state_[slot];
    if (layout.names[slot].empty()) {
      state = Tensor();
    } else if (!state.defined()) {
      state = full_like(target, layout.initial_value, state_dtype(target));
    } else {
      RAMET_CHECK(state.sizes() == target.sizes(), "optimizer: {} is now {}, but its state is {}", name_,
                  target.sizes(), state.sizes());
      state = laid_out_like(state, target, state_dtype(target));
    }
  }
}

std::vector<StateTensor> ParameterState::declarations(const detail::AnyUpdateRule* rule) const {
  if (rule == nullptr) return {};
  std::vector<StateTensor> declared = on_behalf_of(name_, [&] { return rule->declare_state(parameter_); });
  for (StateTensor& entry : declared) {
    RAMET_CHECK(!entry.name.empty() && entry.name != "step" &&
                    std::ranges::count(declared, entry.name, &StateTensor::name) == 1,
                R"(optimizer: {}: each state needs a name of its own other than "step", but one has "{}")",
                name_, entry.name);
    if (!entry.sizes) entry.sizes = parameter_.sizes();
  }
  return declared;
}

Tensor ParameterState::allocate(const StateTensor& declared) const {
  const DType dtype = state_dtype(parameter_);
  return *declared.sizes == parameter_.sizes() ? empty_like(parameter_, dtype)
                                               : empty(*declared.sizes, {dtype, parameter_.device()});
}

void ParameterState::fit_declared_state(const detail::AnyUpdateRule& rule) {
  NamedTensors fitted;
  for (const StateTensor& declared : declarations(&rule)) {
    Tensor state = find_tensor(declared_state_, declared.name);
    if (!state.defined()) state = allocate(declared).fill_(declared.initial_value);
    RAMET_CHECK(state.sizes() == *declared.sizes, "optimizer: {} should now be {}, but is {}",
                key(declared.name), *declared.sizes, state.sizes());
    fitted.push_back({declared.name, state.to(parameter_.device(), state_dtype(parameter_))});
  }
  declared_state_ = std::move(fitted);
}

void ParameterState::update(const detail::AnyUpdateRule& rule, double lr, const Tensor& gradient_scale) {
  const AutocastGuard full_precision(false);
  // What a rule draws must not depend on which other parameters this replica updates.
  const RandomSiteGuard site(parameter_.id());
  Tensor gradient = checked_gradient();
  if (gradient.is_sparse()) gradient = gradient.to_dense();
  gradient = gradient.to(parameter_.device(), state_dtype(parameter_));
  if (gradient_scale.defined()) gradient = gradient * gradient_scale.to(gradient.device(), gradient.dtype());

  on_behalf_of(name_, [&] { rule.update(parameter_, gradient, RuleState(declared_state_, steps_ + 1), lr); });
  // Autograd and the bf16 weight cache must also notice a rule that writes through `data_ptr`.
  mark_written(parameter_);
  ++steps_;
}

void ParameterState::save(const detail::StateLayout& layout, NamedTensors& out) const {
  if (steps_ == 0) return;
  out.push_back({key("step"), full({}, steps_, kCPU)});
  for (size_t slot = 0; slot < state_.size(); ++slot) {
    if (!layout.names[slot].empty() && state_[slot].defined())
      out.push_back({key(layout.names[slot]), state_[slot]});
  }
  for (const StateTensor& declared : declarations(layout.rule.get())) {
    const Tensor state = find_tensor(declared_state_, declared.name);
    if (state.defined()) out.push_back({key(declared.name), state});
  }
}

ParameterState ParameterState::restored(const detail::StateLayout& layout, SavedState& saved) const {
  ParameterState result(name_, parameter_);
  const auto is_saved = [&](std::string_view slot) { return saved.entries.contains(key(slot)); };
  if (!is_saved("step") && std::ranges::none_of(layout.names, is_saved)) return result;

  const auto take = [&](std::string_view slot, const Dims& sizes) {
    const auto entry = saved.entries.extract(key(slot));
    if (entry.empty() || !entry.mapped().defined()) {
      saved.problems.push_back(fmt::format("{} is missing", key(slot)));
    } else if (entry.mapped().sizes() != sizes) {
      saved.problems.push_back(
          fmt::format("{} has the shape {}, but needs {}", key(slot), entry.mapped().sizes(), sizes));
    } else {
      return entry.mapped();
    }
    return Tensor();
  };

  if (const Tensor steps = take("step", {}); steps.defined()) {
    const auto count = steps.item<double>();
    if (count >= 0 && count < 0x1p53) {
      result.steps_ = static_cast<int64_t>(count);
    } else {
      saved.problems.push_back(fmt::format("{} is {}, which is not a count", key("step"), count));
    }
  }
  for (size_t slot = 0; slot < state_.size(); ++slot) {
    if (layout.names[slot].empty()) continue;
    const Tensor value = take(layout.names[slot], parameter_.sizes());
    if (value.defined()) result.state_[slot] = copy_like(value, parameter_, state_dtype(parameter_));
  }
  for (const StateTensor& declared : declarations(layout.rule.get())) {
    const Tensor value = take(declared.name, *declared.sizes);
    if (value.defined()) result.declared_state_.push_back({declared.name, allocate(declared).copy_(value)});
  }
  return result;
}

}  // namespace ramet::optim
