#include <ramet/core/fusion/defer.h>
#include <ramet/core/ops/elementwise.h>
#include <ramet/core/ops/functor_op.h>
#include <ramet/core/ops/value_range.h>

#include <cmath>

namespace ramet {
namespace {

/// An absent end becomes the most extreme value of the type that the clamp computes in.
FunctorConstants clamp_limits(const Op& op, const Tensor& x, std::optional<Scalar> min,
                              std::optional<Scalar> max) {
  op.check(min || max, "give at least one of min and max");
  if (x.is_floating_point()) return {min.value_or(-HUGE_VAL), max.value_or(HUGE_VAL)};
  using Limits = std::numeric_limits<int64_t>;
  const FunctorConstants limits{min.value_or(Limits::min()), max.value_or(Limits::max())};
  op.check(limits.first.dtype() != kFloat64 && limits.second.dtype() != kFloat64,
           "a tensor of {} cannot hold real limits", x.dtype());
  // A limit past the dtype's range does no harm, unless every element is moved to it.
  const auto [lowest, highest] = integer_range(x.dtype());
  const auto low = limits.first.to<int64_t>();
  const auto high = limits.second.to<int64_t>();
  op.check(high >= lowest, "{} does not fit in {}", high, x.dtype());
  op.check(std::min(low, high) <= highest, "{} does not fit in {}", std::min(low, high), x.dtype());
  return limits;
}

/// `op` is the public function, which a tape calls again.
template <class F>
Tensor activation(std::string_view name, Tensor (*op)(const Tensor&), const Tensor& x) {
  if (auto later = fusion::defer(name, op, x)) return *std::move(later);
  return unary<F>(name, x);
}

template <class F>
const Tensor& unary_in_place(std::string_view name, const Tensor& self) {
  Op op(name, {self});
  return apply_functor_in_place(op, info_of<F>(), self, nullptr, {});
}

}  // namespace

Tensor neg(const Tensor& x) { return unary<functors::Neg>("neg", x); }
Tensor abs(const Tensor& x) { return unary<functors::Abs>("abs", x); }
Tensor sign(const Tensor& x) { return unary<functors::Sign>("sign", x); }
Tensor floor(const Tensor& x) { return unary<functors::Floor>("floor", x); }
Tensor ceil(const Tensor& x) { return unary<functors::Ceil>("ceil", x); }
Tensor round(const Tensor& x) { return unary<functors::Round>("round", x); }
Tensor square(const Tensor& x) { return unary<functors::Square>("square", x); }
Tensor sqrt(const Tensor& x) { return unary<functors::Sqrt>("sqrt", x); }
Tensor rsqrt(const Tensor& x) { return unary<functors::Rsqrt>("rsqrt", x); }
Tensor reciprocal(const Tensor& x) { return unary<functors::Reciprocal>("reciprocal", x); }
Tensor exp(const Tensor& x) { return unary<functors::Exp>("exp", x); }
Tensor expm1(const Tensor& x) { return unary<functors::Expm1>("expm1", x); }
Tensor log(const Tensor& x) { return unary<functors::Log>("log", x); }
Tensor log1p(const Tensor& x) { return unary<functors::Log1p>("log1p", x); }
Tensor sin(const Tensor& x) { return unary<functors::Sin>("sin", x); }
Tensor cos(const Tensor& x) { return unary<functors::Cos>("cos", x); }
Tensor tanh(const Tensor& x) { return activation<functors::Tanh>("tanh", tanh, x); }
Tensor erf(const Tensor& x) { return unary<functors::Erf>("erf", x); }
Tensor sigmoid(const Tensor& x) { return activation<functors::Sigmoid>("sigmoid", sigmoid, x); }
Tensor relu(const Tensor& x) { return activation<functors::Relu>("relu", relu, x); }
Tensor silu(const Tensor& x) { return activation<functors::Silu>("silu", silu, x); }
Tensor softplus(const Tensor& x) { return unary<functors::Softplus>("softplus", x); }

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  if (auto later = fusion::defer("leaky_relu", leaky_relu, x, negative_slope)) return *std::move(later);
  Op op("leaky_relu", {x}, {{"negative_slope", Scalar(negative_slope)}});
  return unary<functors::LeakyRelu>(op, x, {negative_slope, 0});
}

Tensor gelu(const Tensor& x, GeluApproximation approximate) {
  if (auto later = fusion::defer("gelu", gelu, x, approximate)) return *std::move(later);
  const bool exact = approximate == GeluApproximation::None;
  Op op("gelu", {x}, {{"approximate", std::string_view(exact ? "none" : "tanh")}});
  return exact ? unary<functors::Gelu>(op, x) : unary<functors::GeluTanh>(op, x);
}

Tensor clamp(const Tensor& x, std::optional<Scalar> min, std::optional<Scalar> max) {
  Op op("clamp", {x}, {{"min", min.value_or(-HUGE_VAL)}, {"max", max.value_or(HUGE_VAL)}});
  const Tensor input =
      x.to(result_dtype(std::array<Operand, 3>{x, min.value_or(false), max.value_or(false)}));
  return unary<functors::Clamp>(op, input, clamp_limits(op, input, min, max));
}

const Tensor& Tensor::clamp_(std::optional<Scalar> min, std::optional<Scalar> max) const {
  Op op("clamp_", {*this}, {{"min", min.value_or(-HUGE_VAL)}, {"max", max.value_or(HUGE_VAL)}});
  return apply_functor_in_place(op, info_of<functors::Clamp>(), *this, nullptr,
                                clamp_limits(op, *this, min, max));
}

const Tensor& Tensor::neg_() const { return unary_in_place<functors::Neg>("neg_", *this); }
const Tensor& Tensor::abs_() const { return unary_in_place<functors::Abs>("abs_", *this); }
const Tensor& Tensor::exp_() const { return unary_in_place<functors::Exp>("exp_", *this); }
const Tensor& Tensor::log_() const { return unary_in_place<functors::Log>("log_", *this); }
const Tensor& Tensor::sqrt_() const { return unary_in_place<functors::Sqrt>("sqrt_", *this); }
const Tensor& Tensor::tanh_() const { return unary_in_place<functors::Tanh>("tanh_", *this); }
const Tensor& Tensor::sigmoid_() const { return unary_in_place<functors::Sigmoid>("sigmoid_", *this); }

const Tensor& Tensor::relu_() const {
  if (fusion::defer_write(*this, "relu", ramet::relu, *this)) return *this;
  return unary_in_place<functors::Relu>("relu_", *this);
}

}  // namespace ramet
