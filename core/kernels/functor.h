#pragma once

// An elementwise op is one functor, generic over its value type `V`: float, double, int64_t or a SIMD pack.

#include <ramet/core/kernels/math.h>

#include <string_view>

namespace ramet::functors {

/// The op's numeric arguments, such as a slope or the two ends of a clamp.
template <class V>
struct Constants {
  V first;
  V second;
};

/// What an op does with integer inputs.
enum class Integers : uint8_t {
  BecomeFloat,
  Stay,
  Unchanged,  // The op is the identity on them.
};

/// What the derivative reads, and so what autograd saves. A unary op's `gradient` takes just that one.
enum Reads : uint8_t { kNothing = 0, kLeft = 1, kRight = 2, kBoth = 3, kInput = kLeft, kOutput = 4 };

/// value(x, constants) and gradient(grad, saved, constants)
template <Reads ReadsWhat, Integers IntegerRule = Integers::BecomeFloat>
struct Unary {
  static constexpr int kArity = 1;
  static constexpr bool kDifferentiable = true;
  static constexpr Integers kIntegers = IntegerRule;
  static constexpr Reads kReads = ReadsWhat;
};

/// value(a, b, constants), and left and right(grad, a, b, constants)
template <Reads LeftReads, Reads RightReads, Integers IntegerRule = Integers::BecomeFloat>
struct Binary {
  static constexpr int kArity = 2;
  static constexpr bool kDifferentiable = true;
  static constexpr Integers kIntegers = IntegerRule;
  static constexpr Reads kLeftReads = LeftReads;
  static constexpr Reads kRightReads = RightReads;
};

/// value(inputs..., constants) alone
template <int Arity, Integers IntegerRule = Integers::Stay>
struct NoDerivative {
  static constexpr int kArity = Arity;
  static constexpr bool kDifferentiable = false;
  static constexpr Integers kIntegers = IntegerRule;
};

/// Which of a functor's functions a kernel applies.
enum class Part : uint8_t { Value, Left, Right };

/// Whether an op can ask for this part in the compute type `T`.
template <class F, Part P, class T>
inline constexpr bool kComputesIn =
    std::is_integral_v<T> ? P == Part::Value && F::kIntegers == Integers::Stay
                          : P == Part::Value || (F::kDifferentiable && (P == Part::Left || F::kArity == 2));

template <class F, Part P>
inline constexpr int kInputCount = F::kArity + (P == Part::Value ? 0 : 1);

/// Calls one function of `F` on the first `kInputCount` of `x`, `y` and `z`.
template <class F, Part P, class V>
RAMET_INLINE V apply(const V& x, const V& y, const V& z, const Constants<V>& constants) {
  if constexpr (P == Part::Right) {
    return F::right(x, y, z, constants);
  } else if constexpr (P == Part::Left && F::kArity == 2) {
    return F::left(x, y, z, constants);
  } else if constexpr (P == Part::Left) {
    return F::gradient(x, y, constants);
  } else if constexpr (F::kArity == 3) {
    return F::value(x, y, z, constants);
  } else if constexpr (F::kArity == 2) {
    return F::value(x, y, constants);
  } else {
    return F::value(x, constants);
  }
}

}  // namespace ramet::functors

// The heads of a functor's functions. `c` holds the constants.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define RAMET_FUNCTION_1(name, x) \
  template <class V>              \
  static RAMET_INLINE V name([[maybe_unused]] const V& x, [[maybe_unused]] const Constants<V>& c)
#define RAMET_FUNCTION_2(name, x, y)                                                   \
  template <class V>                                                                   \
  static RAMET_INLINE V name([[maybe_unused]] const V& x, [[maybe_unused]] const V& y, \
                             [[maybe_unused]] const Constants<V>& c)
#define RAMET_FUNCTION_3(name, x, y, z)                                                \
  template <class V>                                                                   \
  static RAMET_INLINE V name([[maybe_unused]] const V& x, [[maybe_unused]] const V& y, \
                             [[maybe_unused]] const V& z, [[maybe_unused]] const Constants<V>& c)
// NOLINTEND(bugprone-macro-parentheses)
