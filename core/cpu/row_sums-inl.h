// Sums along a row, for kernels whose terms are too cheap to hide the latency of one running sum.

#if defined(RAMET_CORE_CPU_ROW_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_ROW_SUMS_INL_H
#undef RAMET_CORE_CPU_ROW_SUMS_INL_H
#else
#define RAMET_CORE_CPU_ROW_SUMS_INL_H
#endif

#include <ramet/core/cpu/simd-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

/// The sums of the `kTerms` packs that `terms(i, lanes)` returns over a run of `count` elements. Short
/// stretches add up in packs, and the stretches in double.
template <class T, size_t kTerms, class Terms>
HWY_INLINE std::array<ComputeType<T>, kTerms> row_sums(int64_t count, const Terms& terms) {
  using V = PackOf<T>;
  constexpr int64_t kStretch = 128 * kLanes<T>;
  std::array<double, kTerms> totals{};
  for (int64_t start = 0; start < count; start += kStretch) {
    const int64_t end = std::min(start + kStretch, count);
    std::array<V, kTerms> even;
    std::array<V, kTerms> odd;
    for (size_t k = 0; k < kTerms; ++k) even[k] = odd[k] = V(0);
    const auto add = [&](std::array<V, kTerms>& sums, int64_t at, auto lanes) {
      const std::array<V, kTerms> values = terms(at, lanes);
      for (size_t k = 0; k < kTerms; ++k) sums[k] += lanes.fill_rest(values[k], V(0));
    };
    int64_t i = start;
    for (; i + 2 * kLanes<T> <= end; i += 2 * kLanes<T>) {
      add(even, i, AllLanes());
      add(odd, i + kLanes<T>, AllLanes());
    }
    for_each_pack<T>(end - i, [&](int64_t rest, auto lanes) { add(even, i + rest, lanes); });
    for (size_t k = 0; k < kTerms; ++k) totals[k] += sum_lanes(even[k] + odd[k]);
  }
  std::array<ComputeType<T>, kTerms> rounded;
  for (size_t k = 0; k < kTerms; ++k) rounded[k] = static_cast<ComputeType<T>>(totals[k]);
  return rounded;
}

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
