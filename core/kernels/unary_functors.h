#pragma once

#include <ramet/core/kernels/functor.h>

#include <numbers>

namespace ramet::functors {

struct Neg : Unary<kNothing, Integers::Stay> {
  RAMET_FUNCTION_1(value, x) { return -x; }
  RAMET_FUNCTION_2(gradient, grad, unused) { return -grad; }
};

struct Abs : Unary<kInput, Integers::Stay> {
  RAMET_FUNCTION_1(value, x) { return abs(x); }
  RAMET_FUNCTION_2(gradient, grad, x) { return grad * signum(x); }
};

/// A function that is flat wherever it is continuous.
template <Integers IntegerRule>
struct Staircase : Unary<kNothing, IntegerRule> {
  RAMET_FUNCTION_2(gradient, grad, unused) { return V(0); }
};

struct Sign : Staircase<Integers::Stay> {
  RAMET_FUNCTION_1(value, x) { return signum(x); }
};

struct Floor : Staircase<Integers::Unchanged> {
  RAMET_FUNCTION_1(value, x) { return floor(x); }
};

struct Ceil : Staircase<Integers::Unchanged> {
  RAMET_FUNCTION_1(value, x) { return ceil(x); }
};

struct Round : Staircase<Integers::Unchanged> {
  RAMET_FUNCTION_1(value, x) { return rint(x); }
};

struct Square : Unary<kInput, Integers::Stay> {
  RAMET_FUNCTION_1(value, x) { return x * x; }
  RAMET_FUNCTION_2(gradient, grad, x) { return grad * V(2) * x; }
};

struct Sqrt : Unary<kOutput> {
  RAMET_FUNCTION_1(value, x) { return sqrt(x); }
  RAMET_FUNCTION_2(gradient, grad, y) { return grad / (V(2) * y); }
};

/// The last step of a norm: a square root whose derivative at zero is zero.
struct NormRoot : Unary<kOutput> {
  RAMET_FUNCTION_1(value, x) { return sqrt(x); }
  RAMET_FUNCTION_2(gradient, grad, y) { return select(y == V(0), V(0), grad / (V(2) * y)); }
};

struct Rsqrt : Unary<kOutput> {
  RAMET_FUNCTION_1(value, x) { return V(1) / sqrt(x); }
  RAMET_FUNCTION_2(gradient, grad, y) { return grad * V(-0.5) * y * y * y; }
};

struct Reciprocal : Unary<kOutput> {
  RAMET_FUNCTION_1(value, x) { return V(1) / x; }
  RAMET_FUNCTION_2(gradient, grad, y) { return -grad * y * y; }
};

struct Exp : Unary<kOutput> {
  RAMET_FUNCTION_1(value, x) { return exp(x); }
  RAMET_FUNCTION_2(gradient, grad, y) { return grad * y; }
};

struct Expm1 : Unary<kOutput> {
  RAMET_FUNCTION_1(value, x) { return expm1(x); }
  RAMET_FUNCTION_2(gradient, grad, y) { return grad * (y + V(1)); }
};

struct Log : Unary<kInput> {
  RAMET_FUNCTION_1(value, x) { return log(x); }
  RAMET_FUNCTION_2(gradient, grad, x) { return grad / x; }
};

struct Log1p : Unary<kInput> {
  RAMET_FUNCTION_1(value, x) { return log1p(x); }
  RAMET_FUNCTION_2(gradient, grad, x) { return grad / (x + V(1)); }
};

struct Sin : Unary<kInput> {
  RAMET_FUNCTION_1(value, x) { return sin(x); }
  RAMET_FUNCTION_2(gradient, grad, x) { return grad * cos(x); }
};

struct Cos : Unary<kInput> {
  RAMET_FUNCTION_1(value, x) { return cos(x); }
  RAMET_FUNCTION_2(gradient, grad, x) { return -grad * sin(x); }
};

struct Tanh : Unary<kOutput> {
  RAMET_FUNCTION_1(value, x) { return tanh(x); }
  RAMET_FUNCTION_2(gradient, grad, y) { return grad * (V(1) - y * y); }
};

struct Erf : Unary<kInput> {
  RAMET_FUNCTION_1(value, x) { return erf(x); }
  RAMET_FUNCTION_2(gradient, grad, x) { return grad * V(2 * std::numbers::inv_sqrtpi) * exp(-x * x); }
};

/// The constants are the lower and the upper end.
struct Clamp : Unary<kInput, Integers::Stay> {
  RAMET_FUNCTION_1(value, x) { return smaller(larger(x, c.first), c.second); }
  RAMET_FUNCTION_2(gradient, grad, x) { return select(x >= c.first && x <= c.second, grad, V(0)); }
};

struct Sigmoid : Unary<kOutput> {
  RAMET_FUNCTION_1(value, x) { return logistic(x); }
  RAMET_FUNCTION_2(gradient, grad, y) { return grad * y * (V(1) - y); }
};

struct Relu : Unary<kOutput, Integers::Stay> {
  RAMET_FUNCTION_1(value, x) { return select(x <= V(0), V(0), x); }
  RAMET_FUNCTION_2(gradient, grad, y) { return select(y <= V(0), V(0), grad); }
};

/// The constant is the slope below zero.
struct LeakyRelu : Unary<kInput> {
  RAMET_FUNCTION_1(value, x) { return select(x > V(0), x, x * c.first); }
  RAMET_FUNCTION_2(gradient, grad, x) { return select(x > V(0), grad, grad * c.first); }
};

struct Gelu : Unary<kInput> {
  static constexpr double kInvSqrt2 = std::numbers::sqrt2 / 2;

  RAMET_FUNCTION_1(normal_cdf, x) { return V(0.5) * (V(1) + erf(x * V(kInvSqrt2))); }
  RAMET_FUNCTION_1(value, x) { return x * normal_cdf(x, c); }
  RAMET_FUNCTION_2(gradient, grad, x) {
    const V density = V(kInvSqrt2 * std::numbers::inv_sqrtpi) * exp(V(-0.5) * x * x);
    return grad * (normal_cdf(x, c) + x * density);
  }
};

/// Written with (1 + tanh(u)) / 2 = logistic(2u), which costs one exponential.
struct GeluTanh : Unary<kInput> {
  static constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double kCubic = kLinear * 0.044715;

  RAMET_FUNCTION_1(gate, x) { return logistic(x * (V(kLinear) + V(kCubic) * x * x)); }
  RAMET_FUNCTION_1(value, x) { return x * gate(x, c); }
  RAMET_FUNCTION_2(gradient, grad, x) {
    const V open = gate(x, c);
    return grad * (open + open * (V(1) - open) * x * (V(kLinear) + V(3 * kCubic) * x * x));
  }
};

struct Silu : Unary<kInput> {
  RAMET_FUNCTION_1(value, x) { return x * logistic(x); }
  RAMET_FUNCTION_2(gradient, grad, x) {
    const V open = logistic(x);
    return grad * open * (V(1) + x * (V(1) - open));
  }
};

struct Softplus : Unary<kInput> {
  RAMET_FUNCTION_1(value, x) { return log1p_exp(x); }
  RAMET_FUNCTION_2(gradient, grad, x) { return grad * logistic(x); }
};

}  // namespace ramet::functors
