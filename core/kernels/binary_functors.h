#pragma once

#include <ramet/core/kernels/functor.h>

namespace ramet::functors {

/// a + constant * b
struct Add : Binary<kNothing, kNothing, Integers::Stay> {
  RAMET_FUNCTION_2(value, a, b) { return a + c.first * b; }
  RAMET_FUNCTION_3(left, grad, a, b) { return grad; }
  RAMET_FUNCTION_3(right, grad, a, b) { return grad * c.first; }
};

struct Mul : Binary<kRight, kLeft, Integers::Stay> {
  RAMET_FUNCTION_2(value, a, b) { return a * b; }
  RAMET_FUNCTION_3(left, grad, a, b) { return grad * b; }
  RAMET_FUNCTION_3(right, grad, a, b) { return grad * a; }
};

struct Div : Binary<kRight, kBoth> {
  RAMET_FUNCTION_2(value, a, b) { return a / b; }
  RAMET_FUNCTION_3(left, grad, a, b) { return grad / b; }
  RAMET_FUNCTION_3(right, grad, a, b) { return -grad * (a / b / b); }
};

/// A weighted mean's division: no weight gives zero.
struct DivOrZero : Binary<kRight, kBoth> {
  RAMET_FUNCTION_2(value, a, b) { return select(b == V(0), V(0), a / b); }
  RAMET_FUNCTION_3(left, grad, a, b) { return value(grad, b, c); }
  RAMET_FUNCTION_3(right, grad, a, b) { return -grad * value(value(a, b, c), b, c); }
};

/// Has the sign of `b`. The op reports an integer divided by zero. A GPU goes on until the host hears of it,
/// so that gives zero here.
template <class V>
RAMET_INLINE V floored_remainder(const V& a, const V& b) {
  V rest(0);
  if constexpr (std::is_integral_v<V>) {
    if (b != 0 && b != -1) rest = a % b;
  } else {
    rest = fmod(a, b);
  }
  return select((rest < V(0) && b > V(0)) || (rest > V(0) && b < V(0)), rest + b, rest);
}

struct FloorDivide : NoDerivative<2> {
  RAMET_FUNCTION_2(value, a, b) {
    if constexpr (std::is_integral_v<V>) {
      if (b == 0 || b == -1) return a * b;
      return a / b - (a % b != floored_remainder(a, b) ? 1 : 0);
    } else {
      // floor(a / b) is wrong where the quotient rounds up to a whole number.
      const V rest = fmod(a, b);
      const V nearly = (a - rest) / b - select(signum(rest) * signum(b) < V(0), V(1), V(0));
      const V below = floor(nearly);
      const V quotient = select(nearly - below > V(0.5), below + V(1), below);
      // A quotient of zero has the sign of the true one.
      return select(b == V(0), a / b, select(quotient == V(0), a / b * V(0), quotient));
    }
  }
};

struct Remainder : Binary<kNothing, kBoth, Integers::Stay> {
  RAMET_FUNCTION_2(value, a, b) { return floored_remainder(a, b); }
  RAMET_FUNCTION_3(left, grad, a, b) { return grad; }
  RAMET_FUNCTION_3(right, grad, a, b) { return -grad * FloorDivide::value(a, b, c); }
};

struct Pow : Binary<kBoth, kBoth, Integers::Stay> {
  RAMET_FUNCTION_2(value, a, b) {
    if constexpr (std::is_integral_v<V>) {
      if (b < 0 && a != 1 && a != -1) return 0;
      uint64_t result = 1;
      auto factor = static_cast<uint64_t>(a);
      for (auto bits = static_cast<uint64_t>(b); bits != 0; bits >>= 1, factor *= factor) {
        if ((bits & 1) != 0) result *= factor;
      }
      return static_cast<V>(result);
    } else {
      return pow(a, b);
    }
  }
  RAMET_FUNCTION_3(left, grad, a, b) { return select(b == V(0), V(0), grad * b * pow(a, b - V(1))); }
  RAMET_FUNCTION_3(right, grad, a, b) {
    return select(a == V(0) && b >= V(0), V(0), grad * pow(a, b) * log(a));
  }
};

struct Maximum : Binary<kBoth, kBoth, Integers::Stay> {
  RAMET_FUNCTION_2(value, a, b) { return larger(a, b); }
  RAMET_FUNCTION_3(left, grad, a, b) { return select(a < b, V(0), select(a == b, grad * V(0.5), grad)); }
  RAMET_FUNCTION_3(right, grad, a, b) { return left(grad, b, a, c); }
};

struct Minimum : Binary<kBoth, kBoth, Integers::Stay> {
  RAMET_FUNCTION_2(value, a, b) { return smaller(a, b); }
  RAMET_FUNCTION_3(left, grad, a, b) { return Maximum::left(grad, b, a, c); }
  RAMET_FUNCTION_3(right, grad, a, b) { return Maximum::left(grad, a, b, c); }
};

/// The constant is the weight of `b`. Starting from the nearer end makes both ends exact.
struct Lerp : Binary<kNothing, kNothing> {
  RAMET_FUNCTION_2(value, a, b) {
    return select(c.first < V(0.5), a + c.first * (b - a), b - (V(1) - c.first) * (b - a));
  }
  RAMET_FUNCTION_3(left, grad, a, b) { return grad * (V(1) - c.first); }
  RAMET_FUNCTION_3(right, grad, a, b) { return grad * c.first; }
};

// Losses of an input and a target.

struct SquaredError : Binary<kBoth, kBoth> {
  RAMET_FUNCTION_2(value, x, target) { return (x - target) * (x - target); }
  RAMET_FUNCTION_3(left, grad, x, target) { return grad * V(2) * (x - target); }
  RAMET_FUNCTION_3(right, grad, x, target) { return -left(grad, x, target, c); }
};

struct AbsoluteError : Binary<kBoth, kBoth> {
  RAMET_FUNCTION_2(value, x, target) { return abs(x - target); }
  RAMET_FUNCTION_3(left, grad, x, target) { return grad * signum(x - target); }
  RAMET_FUNCTION_3(right, grad, x, target) { return -left(grad, x, target, c); }
};

/// The constant is delta.
struct HuberError : Binary<kBoth, kBoth> {
  RAMET_FUNCTION_2(value, x, target) {
    const V error = abs(x - target);
    return select(error < c.first, V(0.5) * error * error, c.first * (error - V(0.5) * c.first));
  }
  RAMET_FUNCTION_3(left, grad, x, target) { return grad * smaller(larger(x - target, -c.first), c.first); }
  RAMET_FUNCTION_3(right, grad, x, target) { return -left(grad, x, target, c); }
};

struct LogisticError : Binary<kBoth, kLeft> {
  RAMET_FUNCTION_2(value, x, target) { return larger(x, V(0)) - x * target + log1p(exp(-abs(x))); }
  RAMET_FUNCTION_3(left, grad, x, target) { return grad * (logistic(x) - target); }
  RAMET_FUNCTION_3(right, grad, x, target) { return -grad * x; }
};

// Comparisons give 1 or 0, which the kernel stores as a bool.

struct Equal : NoDerivative<2> {
  RAMET_FUNCTION_2(value, a, b) { return select(a == b, V(1), V(0)); }
};

struct NotEqual : NoDerivative<2> {
  RAMET_FUNCTION_2(value, a, b) { return select(a == b, V(0), V(1)); }
};

struct Less : NoDerivative<2> {
  RAMET_FUNCTION_2(value, a, b) { return select(a < b, V(1), V(0)); }
};

struct LessEqual : NoDerivative<2> {
  RAMET_FUNCTION_2(value, a, b) { return select(a <= b, V(1), V(0)); }
};

/// Its gradients are two more uses of it.
struct Where : NoDerivative<3> {
  RAMET_FUNCTION_3(value, condition, a, b) { return select(condition == V(0), b, a); }
};

}  // namespace ramet::functors
