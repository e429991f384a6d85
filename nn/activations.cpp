#include <ramet/core/check.h>
#include <ramet/nn/activations.h>

namespace ramet::nn {

std::string LeakyReLU::extra_repr() const { return fmt::format("negative_slope={}", negative_slope_); }

std::string GELU::extra_repr() const {
  return approximate_ == GeluApproximation::Tanh ? "approximate='tanh'" : "approximate='none'";
}

}  // namespace ramet::nn
