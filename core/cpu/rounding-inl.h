// For a fused kernel that gives the bits of the separate ops.

#if defined(RAMET_CORE_CPU_ROUNDING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_ROUNDING_INL_H
#undef RAMET_CORE_CPU_ROUNDING_INL_H
#else
#define RAMET_CORE_CPU_ROUNDING_INL_H
#endif

#include <ramet/core/cpu/simd-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

/// `x` as it would come back from a tensor of `T`.
template <class T>
HWY_INLINE PackOf<T> rounded_to(PackOf<T> x) {
  std::array<T, kLanes<T>> stored;
  AllLanes::store(stored.data(), x);
  return AllLanes::load(stored.data());
}

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
