#include <ramet/core/fusion/defer.h>
#include <ramet/core/kernels/indexing.h>
#include <ramet/core/ops/elementwise.h>
#include <ramet/core/ops/functor_op.h>
#include <ramet/core/ops/sparse.h>
#include <ramet/core/ops/value_range.h>

namespace ramet {
namespace {

bool is_sparse(const Operand& operand) {
  return operand.tensor() != nullptr && operand.tensor()->is_sparse();
}

Scalar negated(Scalar value) {
  return value.dtype() == kFloat64 ? Scalar(-value.to<double>()) : Scalar(-value.to<int64_t>());
}

void check_alpha(const Op& op, const Operand& a, const Operand& b, Scalar alpha) {
  op.check(alpha.dtype() != kFloat64 || is_floating_point(result_dtype(std::array{a, b})),
           "alpha must be an integer for integer tensors");
}

void watch_for_constant_penalty(const Operand& a, const Operand& b) {
  if (a.tensor() == nullptr || b.tensor() == nullptr) return;
  if (autograd::is_from_gradient(*b.tensor())) autograd::warn_if_constant_penalty(*a.tensor(), *b.tensor());
  if (autograd::is_from_gradient(*a.tensor())) autograd::warn_if_constant_penalty(*b.tensor(), *a.tensor());
}

Tensor add_scaled(Op& op, const Operand& a, const Operand& b, Scalar factor) {
  check_alpha(op, a, b, factor);
  watch_for_constant_penalty(a, b);
  if (is_sparse(a) || is_sparse(b)) return op.done(add_sparse(op, a, b, factor));
  return binary<functors::Add>(op, a, b, {factor, 0});
}

const Tensor& add_scaled_in_place(Op& op, const Tensor& self, const Operand& other, Scalar factor) {
  check_alpha(op, self, other, factor);
  watch_for_constant_penalty(self, other);
  if (self.is_sparse() || is_sparse(other)) return add_sparse_in_place(op, self, other, factor);
  return apply_functor_in_place(op, info_of<functors::Add>(), self, &other, {factor, 0});
}

/// Multiplies or divides. For a sparse tensor that is the same op on its values.
template <class F>
Tensor scale(Op& op, const Operand& a, const Operand& b) {
  if (!is_sparse(a) && !is_sparse(b)) return binary<F>(op, a, b);
  const Tensor& sparse = checked_for_scaling(op, a, b);
  const Tensor values = apply_functor(op, info_of<F>(), std::array<Operand, 2>{sparse.values(), b}, {});
  return op.done(make_sparse({sparse.indices(), values, sparse.is_coalesced()}, sparse.sizes()));
}

template <class F>
const Tensor& scale_in_place(std::string_view name, const Tensor& self, const Operand& other) {
  Op op(name, {self, other}, {}, Op::kSparseToo);
  const bool sparse = self.is_sparse() || is_sparse(other);
  const Tensor values = sparse ? checked_for_scaling(op, self, other).values() : Tensor();
  apply_functor_in_place(op, info_of<F>(), sparse ? values : self, &other, {});
  return self;  // NOLINT(bugprone-return-const-ref-from-parameter): it is the method's own tensor
}

void check_divisor(const Op& op, const Operand& a, const Operand& b) {
  const bool nothing_to_divide = a.tensor() != nullptr && a.tensor()->numel() == 0;
  if (is_floating_point(result_dtype(std::array{a, b})) || nothing_to_divide) return;
  constexpr std::string_view kComplaint = "an integer is divided by zero";
  if (b.tensor() == nullptr) return op.check(b.number().to<int64_t>() != 0, "{}", kComplaint);
  // As indices into a range of one, the flags are checked without waiting for the device.
  const Tensor is_zero = eq(b, 0).to(kInt64).contiguous();
  kernels::check_indices(is_zero, {.op = op.name(), .noun = "divisor", .size = 1, .complaint = kComplaint});
}

void check_exponent(const Op& op, const Operand& base, const Operand& exponent) {
  op.check(exponent.tensor() != nullptr || exponent.number().to<double>() >= 0 ||
               is_floating_point(result_dtype(std::array{base, exponent})),
           "an integer has no negative power; make one of the two floating-point");
}

/// An operand as a 16-bit result's dtype would store it. Kernels compute in float32, where a remainder or a
/// floored quotient jumps at other places.
class Narrowed {
 public:
  Narrowed(const Operand& given, DType dtype) : number_(given.number()) {
    const bool narrow = dtype == kFloat16 || dtype == kBFloat16;
    if (given.tensor() != nullptr) {
      tensor_ = narrow ? given.tensor()->to(dtype) : *given.tensor();
    } else if (narrow) {
      number_ = dtype == kFloat16 ? static_cast<float>(number_.to<Float16>())
                                  : static_cast<float>(number_.to<BFloat16>());
    }
  }

  Operand get() const { return tensor_.defined() ? Operand(tensor_) : Operand(number_); }

 private:
  Tensor tensor_;
  Scalar number_;
};

/// The result is one of the two, so its dtype must hold a number that wins.
template <class F>
Tensor extreme(std::string_view name, const Operand& a, const Operand& b) {
  Op op(name, {a, b});
  const DType dtype = result_dtype(std::array{a, b});
  for (const Operand& operand : {a, b}) {
    if (operand.tensor() != nullptr || is_floating_point(dtype)) continue;
    const auto [lowest, highest] = integer_range(dtype);
    const auto number = operand.number().to<int64_t>();
    op.check(std::is_same_v<F, functors::Maximum> ? number <= highest : number >= lowest,
             "{} does not fit in {}", number, dtype);
  }
  return binary<F>(op, a, b);
}

}  // namespace

Tensor add(const Operand& a, const Operand& b, Scalar alpha) {
  if (auto later = fusion::defer("add", add, a, b, alpha)) return *std::move(later);
  Op op("add", {a, b}, {{"alpha", alpha}}, Op::kSparseToo);
  return add_scaled(op, a, b, alpha);
}

Tensor sub(const Operand& a, const Operand& b, Scalar alpha) {
  if (auto later = fusion::defer("sub", sub, a, b, alpha)) return *std::move(later);
  Op op("sub", {a, b}, {{"alpha", alpha}}, Op::kSparseToo);
  return add_scaled(op, a, b, negated(alpha));
}

Tensor mul(const Operand& a, const Operand& b) {
  if (auto later = fusion::defer("mul", mul, a, b)) return *std::move(later);
  Op op("mul", {a, b}, {}, Op::kSparseToo);
  return is_sparse(b) ? scale<functors::Mul>(op, b, a) : scale<functors::Mul>(op, a, b);
}

Tensor div(const Operand& a, const Operand& b) {
  if (auto later = fusion::defer("div", div, a, b)) return *std::move(later);
  Op op("div", {a, b}, {}, Op::kSparseToo);
  return scale<functors::Div>(op, a, b);
}

Tensor pow(const Operand& base, const Operand& exponent) {
  Op op("pow", {base, exponent});
  // The general power is many times slower than the usual special cases.
  if (base.tensor() != nullptr && base.tensor()->is_floating_point() && exponent.tensor() == nullptr) {
    const Tensor& x = *base.tensor();
    const auto power = exponent.number().to<double>();
    if (power == 2) return unary<functors::Square>(op, x);
    if (power == 3) return op.done(square(x) * x);
    if (power == 0.5) return unary<functors::Sqrt>(op, x);
    if (power == -0.5) return unary<functors::Rsqrt>(op, x);
    if (power == -1) return unary<functors::Reciprocal>(op, x);
  }
  check_exponent(op, base, exponent);
  return binary<functors::Pow>(op, base, exponent);
}

Tensor floor_divide(const Operand& a, const Operand& b) {
  Op op("floor_divide", {a, b});
  check_divisor(op, a, b);
  // As in PyTorch, a single divisor keeps its precision here, and does not in a remainder.
  return binary<functors::FloorDivide>(op, Narrowed(a, result_dtype(std::array{a, b})).get(), b);
}

Tensor remainder(const Operand& a, const Operand& b) {
  Op op("remainder", {a, b});
  check_divisor(op, a, b);
  const DType dtype = result_dtype(std::array{a, b});
  return binary<functors::Remainder>(op, Narrowed(a, dtype).get(), Narrowed(b, dtype).get());
}

Tensor maximum(const Operand& a, const Operand& b) { return extreme<functors::Maximum>("maximum", a, b); }
Tensor minimum(const Operand& a, const Operand& b) { return extreme<functors::Minimum>("minimum", a, b); }

Tensor lerp(const Tensor& start, const Tensor& end, double weight) {
  Op op("lerp", {start, end}, {{"weight", Scalar(weight)}});
  return binary<functors::Lerp>(op, start, end, {weight, 0});
}

const Tensor& Tensor::add_(const Operand& other, Scalar alpha) const {
  if (fusion::defer_write(*this, "add", ramet::add, Operand(*this), other, alpha)) return *this;
  Op op("add_", {*this, other}, {{"alpha", alpha}}, Op::kSparseToo);
  return add_scaled_in_place(op, *this, other, alpha);
}

const Tensor& Tensor::sub_(const Operand& other, Scalar alpha) const {
  Op op("sub_", {*this, other}, {{"alpha", alpha}}, Op::kSparseToo);
  return add_scaled_in_place(op, *this, other, negated(alpha));
}

const Tensor& Tensor::mul_(const Operand& other) const {
  if (fusion::defer_write(*this, "mul", ramet::mul, Operand(*this), other)) return *this;
  return scale_in_place<functors::Mul>("mul_", *this, other);
}
const Tensor& Tensor::div_(const Operand& other) const {
  if (fusion::defer_write(*this, "div", ramet::div, Operand(*this), other)) return *this;
  return scale_in_place<functors::Div>("div_", *this, other);
}

const Tensor& Tensor::pow_(const Operand& exponent) const {
  Op op("pow_", {*this, exponent});
  if (is_floating_point() && exponent.tensor() == nullptr) {
    // By way of `pow`, for the speed and the bits of its special cases.
    const auto power = [&](const Tensor& x) { return ramet::pow(x, exponent); };
    return op.in_place(
        *this, /*others_need_grad=*/false, [&] { kernels::copy(device(), *this, power(*this)); }, power);
  }
  check_exponent(op, *this, exponent);
  return apply_functor_in_place(op, info_of<functors::Pow>(), *this, &exponent, {});
}

const Tensor& Tensor::lerp_(const Tensor& end, double weight) const {
  const Operand other(end);
  Op op("lerp_", {*this, other}, {{"weight", Scalar(weight)}});
  return apply_functor_in_place(op, info_of<functors::Lerp>(), *this, &other, {weight, 0});
}

}  // namespace ramet
