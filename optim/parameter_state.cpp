#include <ramet/core/op.h>
#include <ramet/core/ops.h>
#include <ramet/core/runtime/bf16_weight_cache.h>
#include <ramet/core/strides.h>
#include <ramet/optim/parameter_state.h>

#include <algorithm>

namespace ramet::optim {
namespace {

DType state_dtype(const Tensor& parameter) { return promote_types(parameter.dtype(), kFloat32); }

Tensor copy_like(const Tensor& source, const Tensor& like, DType dtype) {
  return empty_like(like, dtype).copy_(source);
}

/// `source` with `dtype`, and with the device and the memory order of `like`.
Tensor laid_out_like(const Tensor& source, const Tensor& like, DType dtype) {
  const bool fits = source.dtype() == dtype && source.device() == like.device() &&
                    same_strides(like.sizes(), source.strides(), like.strides());
  return fits ? source : copy_like(source, like, dtype);
}

/// Numbers the slices that a sparse tensor's indices point to.
Tensor row_numbers(const Tensor& sparse) {
  const Tensor indices = sparse.indices();
  Tensor rows = indices[0];
  for (int64_t dim = 1; dim < sparse.sparse_dim(); ++dim) rows = rows * sparse.size(dim) + indices[dim];
  return rows.contiguous();
}

}  // namespace

kernels::UpdateOperands ParameterState::begin_update(const detail::StateLayout& layout) {
  Tensor gradient = parameter_.grad();
  RAMET_CHECK(gradient.sizes() == parameter_.sizes(), "optimizer: {} is {}, but its gradient is {}", name_,
              parameter_.sizes(), gradient.sizes());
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

void ParameterState::save(const detail::StateLayout& layout, NamedTensors& out) const {
  if (steps_ == 0) return;
  out.push_back({key("step"), full({}, steps_, kCPU)});
  for (size_t slot = 0; slot < state_.size(); ++slot) {
    if (!layout.names[slot].empty() && state_[slot].defined())
      out.push_back({key(layout.names[slot]), state_[slot]});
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
  return result;
}

}  // namespace ramet::optim
