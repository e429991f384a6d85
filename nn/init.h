#pragma once

// PyTorch's initialisers. Each writes in place, outside autograd, and returns its tensor.

#include <ramet/core/tensor.h>

namespace ramet::nn::init {

enum class Nonlinearity : uint8_t { Linear, Sigmoid, Tanh, ReLU, LeakyReLU };
enum class FanMode : uint8_t { FanIn, FanOut };

/// The factor on a weight's standard deviation that keeps the variance of activations steady.
double calculate_gain(Nonlinearity nonlinearity, double negative_slope = 0.01);

struct Fans {
  int64_t fan_in;
  int64_t fan_out;
};
/// Of a weight laid out [out, in, kernel sizes...].
Fans calculate_fans(const Tensor& weight);

Tensor constant_(const Tensor& tensor, Scalar value);
Tensor zeros_(const Tensor& tensor);
Tensor ones_(const Tensor& tensor);
Tensor eye_(const Tensor& matrix);
Tensor uniform_(const Tensor& tensor, double low = 0, double high = 1);
Tensor normal_(const Tensor& tensor, double mean = 0, double std = 1);

Tensor xavier_uniform_(const Tensor& weight, double gain = 1);
Tensor xavier_normal_(const Tensor& weight, double gain = 1);

struct KaimingOptions {
  double a = 0;  ///< The negative slope of a leaky ReLU.
  FanMode mode = FanMode::FanIn;
  Nonlinearity nonlinearity = Nonlinearity::LeakyReLU;
};
Tensor kaiming_uniform_(const Tensor& weight, const KaimingOptions& options = {});
Tensor kaiming_normal_(const Tensor& weight, const KaimingOptions& options = {});

}  // namespace ramet::nn::init
