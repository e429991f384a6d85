#pragma once

#include <ramet/core/ops/elementwise.h>
#include <ramet/nn/module.h>

namespace ramet::nn {

struct Identity : Cloneable<Identity> {
  Tensor forward(const Tensor& input) const { return input; }
};

struct ReLU : Cloneable<ReLU> {
  Tensor forward(const Tensor& input) const { return relu(input); }
};

struct SiLU : Cloneable<SiLU> {
  Tensor forward(const Tensor& input) const { return silu(input); }
};

struct Tanh : Cloneable<Tanh> {
  Tensor forward(const Tensor& input) const { return tanh(input); }
};

struct Sigmoid : Cloneable<Sigmoid> {
  Tensor forward(const Tensor& input) const { return sigmoid(input); }
};

class LeakyReLU : public Cloneable<LeakyReLU> {
 public:
  explicit LeakyReLU(double negative_slope = 0.01) : negative_slope_(negative_slope) {}

  Tensor forward(const Tensor& input) const { return leaky_relu(input, negative_slope_); }
  std::string extra_repr() const override;

 private:
  double negative_slope_;
};

class GELU : public Cloneable<GELU> {
 public:
  explicit GELU(GeluApproximation approximate = GeluApproximation::None) : approximate_(approximate) {}

  Tensor forward(const Tensor& input) const { return gelu(input, approximate_); }
  std::string extra_repr() const override;

  GeluApproximation approximate() const { return approximate_; }

 private:
  GeluApproximation approximate_;
};

}  // namespace ramet::nn
