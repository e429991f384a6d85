// Ops that give bools, or choose by them.

#include <ramet/core/fusion/defer.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/functor_op.h>
#include <ramet/core/ops/value_range.h>
#include <ramet/core/strides.h>

#include <cmath>

namespace ramet {
namespace {

template <class F>
void launch_comparison(const Tensor& out, std::span<const Operand> inputs, DType common) {
  kernels::elementwise(out, inputs,
                       {info_of<F>().index, functors::Part::Value, kernels::compute_dtype(common), {}});
}

/// A number is compared as the tensor would store it, so that `full({}, 0.1, kBFloat16) == 0.1`.
Operand rounded_to(DType dtype, const Operand& operand) {
  if (operand.tensor() != nullptr) return operand;
  if (dtype == kBFloat16) return static_cast<float>(operand.number().to<BFloat16>());
  if (dtype == kFloat16) return static_cast<float>(operand.number().to<Float16>());
  return operand;
}

template <class F>
Tensor compare(std::string_view name, const Operand& a, const Operand& b, bool swapped = false) {
  const Op op(name, {a, b});
  const DType common = result_dtype(std::array{a, b});
  std::array inputs = {rounded_to(common, a), rounded_to(common, b)};
  Tensor out = empty_result(op, inputs, kBool);
  if (swapped) std::swap(inputs[0], inputs[1]);
  launch_comparison<F>(out, inputs, common);
  return op.done(std::move(out));
}

Tensor select_by(Op& op, const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  op.check(condition.dtype() == kBool, "the condition must be bool, but is {}", condition.dtype());
  const DType dtype = result_dtype(std::array{if_true, if_false});
  for (const Operand& choice : {if_true, if_false}) {
    if (choice.tensor() == nullptr) check_fits(op.name(), choice.number(), dtype);
  }
  Tensor out = empty_result(op, std::array<Operand, 3>{if_true, if_false, condition}, dtype);
  launch_comparison<functors::Where>(out, std::array<Operand, 3>{condition, if_true, if_false}, dtype);
  const Tensor first = if_true.tensor() != nullptr ? *if_true.tensor() : Tensor();
  const Tensor second = if_false.tensor() != nullptr ? *if_false.tensor() : Tensor();
  if (needs_grad(first, second)) {
    op.record_differentiable(out, {first, second},
                             [mask = op.save(condition)](const Tensor& grad, const Node& node) {
                               return Gradients{node.needs(0) ? where(mask.get(), grad, 0) : Tensor(),
                                                node.needs(1) ? where(mask.get(), 0, grad) : Tensor()};
                             });
  }
  return out;
}

Tensor fill_where(Op& op, const Tensor& x, const Tensor& mask, Scalar value) {
  check_fits(op.name(), value, x.dtype());
  const Scalar storable = x.is_floating_point()
                              ? value
                              : (x.dtype() == kBool ? Scalar(value.to<bool>()) : Scalar(value.to<int64_t>()));
  return select_by(op, mask, storable, x);
}

}  // namespace

Tensor eq(const Operand& a, const Operand& b) { return compare<functors::Equal>("eq", a, b); }
Tensor ne(const Operand& a, const Operand& b) { return compare<functors::NotEqual>("ne", a, b); }
Tensor lt(const Operand& a, const Operand& b) { return compare<functors::Less>("lt", a, b); }
Tensor le(const Operand& a, const Operand& b) { return compare<functors::LessEqual>("le", a, b); }
Tensor gt(const Operand& a, const Operand& b) {
  return compare<functors::Less>("gt", a, b, /*swapped=*/true);
}
Tensor ge(const Operand& a, const Operand& b) {
  return compare<functors::LessEqual>("ge", a, b, /*swapped=*/true);
}

Tensor logical_and(const Tensor& a, const Tensor& b) {
  Op op("logical_and", {a, b});
  return binary<functors::Minimum>(op, a.to(kBool), b.to(kBool));
}

Tensor logical_or(const Tensor& a, const Tensor& b) {
  Op op("logical_or", {a, b});
  return binary<functors::Maximum>(op, a.to(kBool), b.to(kBool));
}

Tensor logical_xor(const Tensor& a, const Tensor& b) {
  Op op("logical_xor", {a, b});
  return binary<functors::NotEqual>(op, a.to(kBool), b.to(kBool));
}

Tensor logical_not(const Tensor& x) {
  const Op op("logical_not", {x});
  return op.done(x == 0);
}

Tensor isnan(const Tensor& x) {
  const Op op("isnan", {x});
  return op.done(ne(x, x));
}

Tensor isinf(const Tensor& x) {
  const Op op("isinf", {x});
  return op.done(abs(x.detach()) == HUGE_VAL);
}

Tensor isfinite(const Tensor& x) {
  const Op op("isfinite", {x});
  return op.done(abs(x.detach()) < HUGE_VAL);
}

bool equal(const Tensor& a, const Tensor& b) {
  const NoGradGuard no_grad;
  const Op op("equal", {a, b}, {}, Op::kSparseToo);
  return a.sizes() == b.sizes() && all(a.to_dense() == b.to_dense()).item<bool>();
}

bool allclose(const Tensor& a, const Tensor& b, double rtol, double atol) {
  const NoGradGuard no_grad;
  const Op op("allclose", {a, b}, {}, Op::kSparseToo);
  const Tensor actual = a.to_dense().to(kFloat64);
  const Tensor expected = b.to_dense().to(kFloat64);
  op.broadcast(a.sizes(), b.sizes());
  const Tensor error = abs(actual - expected);
  const Tensor near = logical_and(error <= atol + rtol * abs(expected), isfinite(error));
  return all(logical_or(near, actual == expected)).item<bool>();
}

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  Op op("where", {condition, if_true, if_false});
  return op.done(select_by(op, condition, if_true, if_false));
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, Scalar value) {
  if (auto later = fusion::defer("masked_fill", masked_fill, x, mask, value)) return *std::move(later);
  Op op("masked_fill", {x, mask}, {{"value", value}});
  return op.done(fill_where(op, x, mask, value));
}

const Tensor& Tensor::masked_fill_(const Tensor& mask, Scalar value) const {
  if (fusion::defer_write(*this, "masked_fill", ramet::masked_fill, *this, mask, value)) return *this;
  Op op("masked_fill_", {*this, mask}, {{"value", value}});
  op.check(op.broadcast(sizes(), mask.sizes()) == sizes(),
           "a mask of sizes {} does not fit a tensor of sizes {}", mask.sizes(), sizes());
  const auto compute = [&](const Tensor& x) { return fill_where(op, x, mask, value); };
  return op.in_place(
      *this, /*others_need_grad=*/false, [&] { kernels::copy(device(), *this, compute(*this)); }, compute);
}

}  // namespace ramet
