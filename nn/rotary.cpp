#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/rotation.h>
#include <ramet/nn/rotary.h>

namespace ramet::nn {

Tensor rotary_frequencies(int64_t head_dim, double theta, const TensorOptions& options) {
  RAMET_CHECK(head_dim > 0 && head_dim % 2 == 0,
              "rotary_frequencies: head_dim must be even and positive, got {}", head_dim);
  RAMET_CHECK(theta > 0, "rotary_frequencies: theta must be positive, got {}", theta);
  return reciprocal(pow(theta, arange(0, head_dim, 2, {options.dtype(), options.device()}) / head_dim));
}

Rotation::Rotation(const Tensor& frequencies, int64_t first, int64_t count)
    : Rotation(frequencies, arange(first, first + count, frequencies.options())) {}

Rotation::Rotation(const Tensor& frequencies, const Tensor& positions) {
  RAMET_CHECK(positions.dim() == 1, "Rotation: expected positions of [count], got {}", positions.sizes());
  const Tensor angles = positions.to(frequencies.dtype()).unsqueeze(1) * frequencies;
  cos_ = cos(angles);
  sin_ = sin(angles);
}

Tensor Rotation::operator()(const Tensor& x) const {
  RAMET_CHECK(x.dim() >= 2 && x.size(-2) == cos_.size(0) && x.size(-1) == 2 * cos_.size(1),
              "Rotation: expected [..., {}, {}], got {}", cos_.size(0), 2 * cos_.size(1), x.sizes());
  return rotate_pairs(x, cos_, sin_);
}

}  // namespace ramet::nn
