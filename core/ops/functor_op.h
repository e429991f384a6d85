#pragma once

// Turns a functor into an op: broadcasting, type promotion, the launch and the backward.

#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/op.h>

namespace ramet {

/// What the op layer needs to know about a functor, so that only this struct is a template's work.
struct FunctorInfo {
  int index;
  bool differentiable;
  functors::Integers integers;
  functors::Reads left_reads = functors::kNothing;
  functors::Reads right_reads = functors::kNothing;
};

template <class F>
constexpr FunctorInfo info_of() {
  FunctorInfo info{functors::All::index_of<F>(), F::kDifferentiable, F::kIntegers};
  if constexpr (F::kDifferentiable && F::kArity == 1) {
    info.left_reads = F::kReads;
  } else if constexpr (F::kDifferentiable) {
    info.left_reads = F::kLeftReads;
    info.right_reads = F::kRightReads;
  }
  return info;
}

using FunctorConstants = functors::Constants<Scalar>;

/// PyTorch's rule: a number, or a tensor without dimensions, raises the dtype only to another kind (bool,
/// integer, floating), not within one.
DType result_dtype(std::span<const Operand> inputs);

/// Room for an elementwise result: the inputs' broadcast sizes, in the memory order of the first that has
/// them all.
Tensor empty_result(const Op& op, std::span<const Operand> inputs, DType dtype);

/// Launches `functor` on one or two inputs, and records its backward.
Tensor apply_functor(Op& op, const FunctorInfo& functor, std::span<const Operand> inputs,
                     const FunctorConstants& constants);

/// The same with the result written to `self`, the first input.
const Tensor& apply_functor_in_place(Op& op, const FunctorInfo& functor, const Tensor& self,
                                     const Operand* other, const FunctorConstants& constants);

template <class F>
Tensor unary(Op& op, const Tensor& x, const FunctorConstants& constants = {}) {
  return op.done(apply_functor(op, info_of<F>(), std::array{Operand(x)}, constants));
}

template <class F>
Tensor binary(Op& op, const Operand& a, const Operand& b, const FunctorConstants& constants = {}) {
  return op.done(apply_functor(op, info_of<F>(), std::array{a, b}, constants));
}

/// A whole op without attributes.
template <class F>
Tensor unary(std::string_view name, const Tensor& x) {
  Op op(name, {x});
  return unary<F>(op, x);
}

template <class F>
Tensor binary(std::string_view name, const Operand& a, const Operand& b) {
  Op op(name, {a, b});
  return binary<F>(op, a, b);
}

}  // namespace ramet
