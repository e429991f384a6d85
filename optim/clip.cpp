#include <ramet/core/kernels/update.h>
#include <ramet/core/op.h>
#include <ramet/core/ops.h>
#include <ramet/core/strides.h>
#include <ramet/optim/clip.h>
#include <ramet/optim/clip_factor.h>

#include <algorithm>

namespace ramet::optim {
namespace {

/// The elements of the parameter's gradient as one dense block, which can be scaled in place. The gradient
/// is replaced by an equal one if it has no such block.
Tensor elements_of_gradient(const Tensor& parameter) {
  Tensor gradient = parameter.grad();
  if (gradient.is_sparse()) {
    if (gradient.is_meta()) return gradient.values();
    if (!is_dense(gradient.values())) {
      gradient = sparse_coo_tensor(gradient.indices(), gradient.values().contiguous(), gradient.sizes());
    }
    parameter.set_grad(gradient.coalesce());  // Repeated rows add up before they are squared.
    return parameter.grad().values();
  }
  if (!is_dense(gradient)) parameter.set_grad(gradient.contiguous());
  return parameter.grad();
}

class GradientBlocks {
 public:
  explicit GradientBlocks(const std::vector<Tensor>& parameters) {
    for (const Tensor& parameter : parameters) {
      if (parameter.defined() && parameter.grad().defined()) add(elements_of_gradient(parameter));
    }
  }

  DType result_dtype() const { return result_dtype_; }

  /// In float64.
  Tensor norm() const {
    Tensor total;
    for (const std::vector<Tensor>& blocks : by_device_) {
      const Tensor part = empty({}, {kFloat64, blocks[0].device()});
      kernels::sum_of_squares(part, blocks);
      total = total.defined() ? total + part.to(total.device()) : part;
    }
    return total.defined() ? total.sqrt() : zeros({}, kFloat64);
  }

  void scale(const Tensor& factor) const {
    for (const std::vector<Tensor>& blocks : by_device_) {
      kernels::scale_all(factor.to(blocks[0].device()), blocks);
      for (const Tensor& block : blocks) mark_written(block);
    }
  }

 private:
  void add(const Tensor& block) {
    result_dtype_ = promote_types(result_dtype_, block.dtype());
    const auto same_device =
        std::ranges::find(by_device_, block.device(), [](const auto& blocks) { return blocks[0].device(); });
    (same_device == by_device_.end() ? by_device_.emplace_back() : *same_device).push_back(block);
  }

  std::vector<std::vector<Tensor>> by_device_;
  DType result_dtype_ = kFloat32;
};

}  // namespace

Tensor factor_for(const Tensor& norm, double max_norm) {
  constexpr double kEps = 1e-6;  // As in PyTorch.
  return clamp(max_norm / (norm + kEps), std::nullopt, 1.0);
}

Tensor clip_factor(const std::vector<Tensor>& parameters, double max_norm) {
  return factor_for(GradientBlocks(parameters).norm(), max_norm);
}

Tensor grad_norm(const std::vector<Tensor>& parameters) {
  const NoGradGuard no_grad;
  const GradientBlocks gradients(parameters);
  return gradients.norm().to(gradients.result_dtype());
}

Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm) {
  RAMET_CHECK(max_norm >= 0, "clip_grad_norm_: max_norm must not be negative, got {}", max_norm);
  const NoGradGuard no_grad;
  const GradientBlocks gradients(parameters);
  const Tensor norm = gradients.norm();
  gradients.scale(factor_for(norm, max_norm));
  return norm.to(gradients.result_dtype());
}

}  // namespace ramet::optim
