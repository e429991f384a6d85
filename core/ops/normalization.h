#pragma once

// What the ops of batch norm and layer norm share.

#include <ramet/core/kernels/normalization.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/precision.h>

namespace ramet {

inline void check_sizes(const Op& op, const Tensor& x, const Tensor& vector, std::string_view role,
                        const Dims& sizes) {
  if (!vector.defined()) return;
  op.check_floating(vector, role);
  op.check(vector.sizes() == sizes, "{} has sizes {}, but the input {} needs {}", role, vector.sizes(),
           x.sizes(), sizes);
}

/// The kernels always scale and shift, so an absent weight or bias becomes a neutral one.
inline kernels::Normalizer affine_part(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                       const Dims& sizes) {
  const TensorOptions options(kernels::compute_dtype(x.dtype()), x.device());
  kernels::Normalizer normalizer;
  normalizer.weight = weight.defined() ? as_kernel_vector(weight, x.dtype()) : ones(sizes, options);
  normalizer.bias = bias.defined() ? as_kernel_vector(bias, x.dtype()) : zeros(sizes, options);
  return normalizer;
}

/// What backward reads of a `Normalizer`.
class SavedNormalizer {
 public:
  SavedNormalizer(Op& op, const kernels::Normalizer& normalizer)
      : mean_(op.save(normalizer.mean)),
        inverse_std_(op.save(normalizer.inverse_std)),
        weight_(op.save(normalizer.weight)),
        centered_(normalizer.centered) {}

  kernels::Normalizer get() const { return {mean_.get(), inverse_std_.get(), weight_.get(), {}, centered_}; }

 private:
  Saved mean_;
  Saved inverse_std_;
  Saved weight_;
  bool centered_;
};

}  // namespace ramet
