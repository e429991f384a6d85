#pragma once

#include <ramet/core/ops/elementwise.h>
#include <ramet/core/ops/reductions.h>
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

class ELU : public Cloneable<ELU> {
 public:
  explicit ELU(double alpha = 1) : alpha_(alpha) {}

  Tensor forward(const Tensor& input) const { return elu(input, alpha_); }
  std::string extra_repr() const override;

 private:
  double alpha_;
};

/// A leaky ReLU that learns its slope: one, or one for each channel in dimension 1.
class PReLU : public Cloneable<PReLU> {
 public:
  explicit PReLU(int64_t num_parameters = 1, double init = 0.25);

  Tensor forward(const Tensor& input) const { return prelu(input, weight); }
  void fields(Visitor& v) override { v("weight", weight); }
  std::string extra_repr() const override;

  Parameter weight;  ///< [num_parameters]
};

class GLU : public Cloneable<GLU> {
 public:
  explicit GLU(int64_t dim = -1) : dim_(dim) {}

  Tensor forward(const Tensor& input) const { return glu(input, dim_); }
  std::string extra_repr() const override;

 private:
  int64_t dim_;
};

class Softmax : public Cloneable<Softmax> {
 public:
  explicit Softmax(int64_t dim) : dim_(dim) {}

  Tensor forward(const Tensor& input) const { return softmax(input, dim_); }
  std::string extra_repr() const override;

 private:
  int64_t dim_;
};

class LogSoftmax : public Cloneable<LogSoftmax> {
 public:
  explicit LogSoftmax(int64_t dim) : dim_(dim) {}

  Tensor forward(const Tensor& input) const { return log_softmax(input, dim_); }
  std::string extra_repr() const override;

 private:
  int64_t dim_;
};

}  // namespace ramet::nn
