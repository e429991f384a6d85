#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/nn/rotary.h>

namespace ramet::nn {

Tensor rotary_frequencies(int64_t head_dim, double theta, const TensorOptions& options) {
  RAMET_CHECK(head_dim > 0 && head_dim % 2 == 0,
              "rotary_frequencies: head_dim must be even and positive, got {}", head_dim);
  RAMET_CHECK(theta > 0, "rotary_frequencies: theta must be positive, got {}", theta);
  return reciprocal(pow(theta, arange(0, head_dim, 2, {options.dtype(), options.device()}) / head_dim));
}

Rotation::Rotation(const Tensor& frequencies, int64_t first, int64_t count) {
  const Tensor angles = arange(first, first + count, frequencies.options()).unsqueeze(1) * frequencies;
  const Tensor cosines = cos(angles);
  const Tensor sines = sin(angles);
  cos_ = cat({cosines, cosines}, -1);
  signed_sin_ = cat({-sines, sines}, -1);
}

Tensor Rotation::operator()(const Tensor& x) const {
  RAMET_CHECK(x.dim() >= 2 && x.size(-2) == cos_.size(0) && x.size(-1) == cos_.size(1),
              "Rotation: expected [..., {}, {}], got {}", cos_.size(0), cos_.size(1), x.sizes());
  const std::vector<Tensor> halves = x.chunk(2, -1);
  return (x * cos_ + cat({halves[1], halves[0]}, -1) * signed_sin_).to(x.dtype());
}

}  // namespace ramet::nn
