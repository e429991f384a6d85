#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/nn/activations.h>

namespace ramet::nn {

std::string LeakyReLU::extra_repr() const { return fmt::format("negative_slope={}", negative_slope_); }

std::string GELU::extra_repr() const {
  return approximate_ == GeluApproximation::Tanh ? "approximate='tanh'" : "approximate='none'";
}

std::string ELU::extra_repr() const { return fmt::format("alpha={}", alpha_); }

PReLU::PReLU(int64_t num_parameters, double init) {
  RAMET_CHECK(num_parameters > 0, "PReLU: num_parameters must be positive, got {}", num_parameters);
  weight = full({num_parameters}, init);
}

std::string PReLU::extra_repr() const { return fmt::format("num_parameters={}", weight.numel()); }

std::string GLU::extra_repr() const { return fmt::format("dim={}", dim_); }
std::string Softmax::extra_repr() const { return fmt::format("dim={}", dim_); }
std::string LogSoftmax::extra_repr() const { return fmt::format("dim={}", dim_); }

}  // namespace ramet::nn
