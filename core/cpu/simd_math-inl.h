// The transcendental functions of a `Pack`. Highway's are valid on a limited range; these treat infinities,
// NaN and out-of-range arguments as the C library does.

#if defined(RAMET_CORE_CPU_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_SIMD_MATH_INL_H
#undef RAMET_CORE_CPU_SIMD_MATH_INL_H
#else
#define RAMET_CORE_CPU_SIMD_MATH_INL_H
#endif

#include <ramet/core/cpu/simd-inl.h>

#include <hwy/contrib/math/math-inl.h>

#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

using functors::exp;
using functors::log;
using functors::logistic;

inline Pack floor(Pack x) { return hn::Floor(x.raw); }
inline Pack ceil(Pack x) { return hn::Ceil(x.raw); }
inline Pack rint(Pack x) { return hn::Round(x.raw); }

/// c[0] + x * (c[1] + x * ...)
template <class... Higher>
Pack polynomial(Pack x, double lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return Pack(lowest);
  } else {
    return hn::MulAdd(polynomial(x, higher...).raw, x.raw, Pack(lowest).raw);
  }
}

/// Limits `x` to where exp overflows or underflows anyway, and keeps a NaN.
inline Pack exponent_range(Pack x) {
  return select(x > Pack(100), Pack(100), select(x < Pack(-110), Pack(-110), x));
}

inline Pack exp(Pack x) { return select(is_nan(x), x, hn::Exp(kFloats, exponent_range(x).raw)); }
inline Pack expm1(Pack x) { return select(is_nan(x), x, hn::Expm1(kFloats, exponent_range(x).raw)); }
inline Pack tanh(Pack x) { return select(is_nan(x), x, hn::Tanh(kFloats, x.raw)); }

/// exp(x) in a third of the instructions, for a factor or a term that nothing tiny or huge hangs on: it is 0
/// below 2e-38, and infinite above 2e38.
inline Pack quick_exp(Pack x) {
  // Adding this rounds to an integer, and leaves it in the low bits as a float's biased exponent.
  const Pack rounder(0x1.8p23 + 127);
  const Pack biased =
      hn::Min(hn::MulAdd(x.raw, Pack(std::numbers::log2e).raw, rounder.raw), (rounder + Pack(128)).raw);
  const Pack n = biased - rounder;
  // ln 2 in two parts, of which the first multiplies exactly.
  const Pack rest =
      hn::MulAdd(n.raw, Pack(2.12194440e-4).raw, hn::NegMulAdd(n.raw, Pack(0.693359375).raw, x.raw));
  const Pack power =
      hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<FloatTag>(), biased.raw)));
  const Pack result =
      power * polynomial(rest, 1.0, 0.999999707, 0.499991483, 0.166676376, 0.0418980991, 0.00829028369);
  return hn::IfThenZeroElse((x < Pack(-87)).raw, result.raw);
}

inline Pack logistic(Pack x) { return Pack(1) / (Pack(1) + quick_exp(-x)); }

/// A logarithm `result` of `x` with its special cases put right; `pole` is where it reaches -infinity.
inline Pack with_log_limits(Pack result, Pack x, Pack pole) {
  const Pack outside = select(x == pole, Pack(-kInfinity), Pack(kNan));
  return select(x > pole, select(x == Pack(kInfinity), x, result), outside);
}

inline Pack log(Pack x) { return with_log_limits(hn::Log(kFloats, x.raw), x, Pack(0)); }
inline Pack log1p(Pack x) { return with_log_limits(hn::Log1p(kFloats, x.raw), x, Pack(-1)); }

/// erfc(x) * exp(x * x) for x >= 0, by Abramowitz and Stegun's formula 7.1.26.
inline Pack scaled_erfc(Pack x) {
  const Pack t = Pack(1) / (Pack(1) + Pack(0.3275911) * x);
  return t * polynomial(t, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429);
}

/// That formula's error of 1.5e-7 is absolute; so near zero, the Taylor series.
inline Pack erf(Pack x) {
  const Pack square = x * x;
  const Pack far = hn::CopySign((Pack(1) - scaled_erfc(abs(x)) * quick_exp(-square)).raw, x.raw);
  const Pack series =
      polynomial(square, 1.0, -1.0 / 3, 1.0 / 10, -1.0 / 42, 1.0 / 216, -1.0 / 1320, 1.0 / 9360);
  return select(square < Pack(0.5), Pack(1.1283791670955126) * x * series, far);
}

/// For what is too rare, or too intricate in its special cases, to vectorise.
template <class Function>
Pack lane_by_lane(Pack a, Pack b, const Function& function) {
  std::array<float, kPackSize> left;
  std::array<float, kPackSize> right;
  AllLanes::store(left.data(), a);
  AllLanes::store(right.data(), b);
  for (int64_t lane = 0; lane < kPackSize; ++lane) left[lane] = function(left[lane], right[lane]);
  return AllLanes::load(left.data());
}

inline Pack pow(Pack a, Pack b) {
  return lane_by_lane(a, b, [](float base, float exponent) { return std::pow(base, exponent); });
}
inline Pack fmod(Pack a, Pack b) {
  return lane_by_lane(a, b, [](float dividend, float divisor) { return std::fmod(dividend, divisor); });
}

/// Takes the lanes of `result` whose angle Highway's range reduction handles, and `exact` of the others.
template <class Exact>
Pack with_large_angles(Pack result, Pack x, const Exact& exact) {
  const PackMask small = abs(x) < Pack(39000);
  if (hn::AllTrue(kFloats, small.raw)) return result;
  return select(small, result, lane_by_lane(x, x, [&](float angle, float) { return exact(angle); }));
}

inline Pack sin(Pack x) {
  return with_large_angles(hn::Sin(kFloats, x.raw), x, [](float angle) { return std::sin(angle); });
}
inline Pack cos(Pack x) {
  return with_large_angles(hn::Cos(kFloats, x.raw), x, [](float angle) { return std::cos(angle); });
}

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
