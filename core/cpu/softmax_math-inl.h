// What softmax, cross-entropy and attention share.

#if defined(RAMET_CORE_CPU_SOFTMAX_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_SOFTMAX_MATH_INL_H
#undef RAMET_CORE_CPU_SOFTMAX_MATH_INL_H
#else
#define RAMET_CORE_CPU_SOFTMAX_MATH_INL_H
#endif

#include <ramet/core/cpu/row_sums-inl.h>
#include <ramet/core/cpu/simd_math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

inline double quick_exp(double x) { return std::exp(x); }

// A NaN may get lost here; it comes back with the exponential.
inline Pack highest(Pack a, Pack b) { return hn::Max(a.raw, b.raw); }
inline double highest(double a, double b) { return std::max(a, b); }

/// -infinity for an empty run.
template <class T>
HWY_INLINE double highest_of(const T* values, int64_t count) {
  using V = PackOf<T>;
  const V lowest(-kInfinity);
  V even = lowest;
  V odd = lowest;
  int64_t i = 0;
  for (; i + 2 * kLanes<T> <= count; i += 2 * kLanes<T>) {
    even = highest(even, AllLanes::load(values + i));
    odd = highest(odd, AllLanes::load(values + i + kLanes<T>));
  }
  for_each_pack<T>(count - i, [&](int64_t rest, auto lanes) {
    even = highest(even, lanes.fill_rest(lanes.load(values + i + rest), lowest));
  });
  return max_lanes(highest(even, odd));
}

/// Subtracting the largest value first keeps the exponentials in range.
struct RowNormalizer {
  double shift;
  double total;  // Of exp(x - shift).
};

template <class T>
HWY_FLATTEN RowNormalizer normalizer_of(const T* row, int64_t size, double largest) {
  const double shift = largest == -kInfinity ? 0 : largest;
  const auto term = [row, shifts = PackOf<T>(shift)](int64_t i, auto lanes) {
    return std::array{quick_exp(lanes.load(row + i) - shifts)};
  };
  return {shift, row_sums<T, 1>(size, term)[0]};
}

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
