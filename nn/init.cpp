#include <ramet/core/check.h>
#include <ramet/core/guards.h>
#include <ramet/core/ops/factories.h>
#include <ramet/nn/init.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ramet::nn::init {
namespace {

// A fan of zero means a weight without elements.
double inverse_root(int64_t fan) { return 1 / std::sqrt(static_cast<double>(std::max<int64_t>(fan, 1))); }

double xavier_std(const Tensor& weight, double gain) {
  const auto [fan_in, fan_out] = calculate_fans(weight);
  return gain * std::numbers::sqrt2 * inverse_root(fan_in + fan_out);
}

double kaiming_std(const Tensor& weight, const KaimingOptions& options) {
  const auto [fan_in, fan_out] = calculate_fans(weight);
  return calculate_gain(options.nonlinearity, options.a) *
         inverse_root(options.mode == FanMode::FanIn ? fan_in : fan_out);
}

Tensor uniform_with_std(const Tensor& weight, double std) {
  const double bound = std::numbers::sqrt3 * std;
  return uniform_(weight, -bound, bound);
}

}  // namespace

double calculate_gain(Nonlinearity nonlinearity, double negative_slope) {
  switch (nonlinearity) {
    case Nonlinearity::Tanh: return 5.0 / 3;
    case Nonlinearity::ReLU: return std::numbers::sqrt2;
    case Nonlinearity::LeakyReLU: return std::sqrt(2 / (1 + negative_slope * negative_slope));
    default: return 1;
  }
}

Fans calculate_fans(const Tensor& weight) {
  RAMET_CHECK(weight.dim() >= 2, "init: fans need a weight of two or more dimensions, got {}",
              weight.sizes());
  const int64_t window = weight.sizes().slice(2).product();
  return {.fan_in = weight.size(1) * window, .fan_out = weight.size(0) * window};
}

Tensor constant_(const Tensor& tensor, Scalar value) {
  const NoGradGuard no_grad;
  return tensor.fill_(value);
}

Tensor zeros_(const Tensor& tensor) { return constant_(tensor, 0); }
Tensor ones_(const Tensor& tensor) { return constant_(tensor, 1); }

Tensor eye_(const Tensor& matrix) {
  RAMET_CHECK(matrix.dim() == 2, "init::eye_: expected a matrix, got {}", matrix.sizes());
  const NoGradGuard no_grad;
  const int64_t side = std::min(matrix.size(0), matrix.size(1));
  matrix.zero_().narrow(0, 0, side).narrow(1, 0, side).copy_(eye(side, matrix.options()));
  return matrix;
}

Tensor uniform_(const Tensor& tensor, double low, double high) {
  const NoGradGuard no_grad;
  return tensor.uniform_(low, high);
}

Tensor normal_(const Tensor& tensor, double mean, double std) {
  const NoGradGuard no_grad;
  return tensor.normal_(mean, std);
}

Tensor xavier_uniform_(const Tensor& weight, double gain) {
  return uniform_with_std(weight, xavier_std(weight, gain));
}
Tensor xavier_normal_(const Tensor& weight, double gain) {
  return normal_(weight, 0, xavier_std(weight, gain));
}

Tensor kaiming_uniform_(const Tensor& weight, const KaimingOptions& options) {
  return uniform_with_std(weight, kaiming_std(weight, options));
}
Tensor kaiming_normal_(const Tensor& weight, const KaimingOptions& options) {
  return normal_(weight, 0, kaiming_std(weight, options));
}

}  // namespace ramet::nn::init
