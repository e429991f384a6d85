#pragma once

#include <ramet/core/kernels/binary_functors.h>
#include <ramet/core/kernels/dispatch.h>
#include <ramet/core/kernels/unary_functors.h>

#include <span>

namespace ramet::functors {

template <class... Functors>
struct List {
  /// The position of `F`, by which kernels know it.
  template <class F>
  static constexpr int index_of() {
    static_assert((std::is_same_v<F, Functors> || ...), "add the functor to functors::All");
    int index = 0;
    static_cast<void>(((std::is_same_v<F, Functors> || (++index, false)) || ...));
    return index;
  }
};

/// Each back end builds its loops from this list.
using All =
    List<Neg, Abs, Sign, Floor, Ceil, Round, Square, Sqrt, NormRoot, Rsqrt, Reciprocal, Exp, Expm1, Log,
         Log1p, Sin, Cos, Tanh, Erf, Clamp, Sigmoid, Relu, LeakyRelu, Gelu, GeluTanh, Silu, Softplus, Add,
         Mul, Div, DivOrZero, FloorDivide, Remainder, Pow, Maximum, Minimum, Lerp, SquaredError,
         AbsoluteError, HuberError, LogisticError, Equal, NotEqual, Less, LessEqual, Where>;

}  // namespace ramet::functors

namespace ramet::kernels {

struct ElementwiseCall {
  int functor;  // A position in `functors::All`.
  functors::Part part;
  DType compute;  // kFloat32, kFloat64 or kInt64: inputs are converted to it, and the result from it.
  functors::Constants<Scalar> constants;
};

/// The type that arithmetic on `dtype` is carried out in.
constexpr DType compute_dtype(DType dtype) {
  if (!is_floating_point(dtype)) return kInt64;
  return dtype == kFloat64 ? kFloat64 : kFloat32;
}

// Tensors may have any strides and dtypes, and inputs broadcast to `out`. An input may be `out` itself, but
// may not overlap it in any other way.

inline constinit Kernel<void(const Tensor& out, std::span<const Operand> inputs, const ElementwiseCall& call)>
    elementwise{"elementwise"};

inline constinit Kernel<void(const Tensor& out, Scalar value)> fill{"fill"};

/// The one kernel that spans two devices. `owner` is the device whose back end makes the copy.
inline constinit Kernel<void(Device owner, const Tensor& out, const Tensor& source)> copy{"copy"};

}  // namespace ramet::kernels
