#include <ramet/core/check.h>
#include <ramet/core/ops/layers.h>
#include <ramet/nn/dropout.h>

namespace ramet::nn {

Dropout::Dropout(double p) : p_(p) {
  RAMET_CHECK(p >= 0 && p <= 1, "Dropout: p must be in [0, 1], got {}", p);
}

Tensor Dropout::forward(const Tensor& input) const { return dropout(input, p_, is_training()); }

std::string Dropout::extra_repr() const { return fmt::format("p={}", p_); }

Tensor Dropout2d::forward(const Tensor& input) const { return dropout2d(input, p(), is_training()); }

}  // namespace ramet::nn
