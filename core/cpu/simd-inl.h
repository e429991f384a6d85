// `Pack`: as many floats as a register holds, with the arithmetic of kernels/math.h. Highway compiles each
// file that includes this once for each instruction set, and picks one at run time. Such a file has this
// outline:
//
//     #undef HWY_TARGET_INCLUDE
//     #define HWY_TARGET_INCLUDE "ramet/core/cpu/this_file.cpp"
//     #include <hwy/foreach_target.h>
//     #include <ramet/core/cpu/simd-inl.h>
//
//     HWY_BEFORE_NAMESPACE();
//     namespace ramet::cpu::HWY_NAMESPACE { void name(...) { ... } }
//     HWY_AFTER_NAMESPACE();
//
//     #if HWY_ONCE
//     namespace ramet::cpu { RAMET_REGISTER_SIMD_KERNEL(name); }
//     #endif

#include <ramet/core/cpu/runtime/parallel.h>
#include <ramet/core/kernels/dispatch.h>
#include <ramet/core/kernels/math.h>
#include <ramet/core/visit_dtype.h>

#include <array>
#include <cstring>
#include <limits>

#ifndef RAMET_REGISTER_SIMD_KERNEL
/// Makes the function `name` of the best instruction set the CPU entry of `kernels::name`.
#define RAMET_REGISTER_SIMD_KERNEL(name) \
  HWY_EXPORT(name);                      \
  RAMET_REGISTER_KERNEL(name, CPU,       \
                        []<class... Args>(Args... args) { return HWY_DYNAMIC_DISPATCH(name)(args...); })
#endif

#if defined(RAMET_CORE_CPU_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_SIMD_INL_H
#undef RAMET_CORE_CPU_SIMD_INL_H
#else
#define RAMET_CORE_CPU_SIMD_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
inline constexpr FloatTag kFloats;

struct Pack {
  hn::Vec<FloatTag> raw;

  Pack() = default;
  Pack(hn::Vec<FloatTag> vector) : raw(vector) {}
  template <functors::Number T>
  explicit Pack(T value) : raw(hn::Set(kFloats, static_cast<float>(value))) {}
};

struct PackMask {
  hn::Mask<FloatTag> raw;
};

inline Pack operator+(Pack a, Pack b) { return hn::Add(a.raw, b.raw); }
inline Pack operator-(Pack a, Pack b) { return hn::Sub(a.raw, b.raw); }
inline Pack operator*(Pack a, Pack b) { return hn::Mul(a.raw, b.raw); }
inline Pack operator/(Pack a, Pack b) { return hn::Div(a.raw, b.raw); }
inline Pack operator-(Pack a) { return hn::Neg(a.raw); }
inline Pack& operator+=(Pack& a, Pack b) { return a = a + b; }
inline PackMask operator==(Pack a, Pack b) { return {hn::Eq(a.raw, b.raw)}; }
inline PackMask operator<(Pack a, Pack b) { return {hn::Lt(a.raw, b.raw)}; }
inline PackMask operator<=(Pack a, Pack b) { return {hn::Le(a.raw, b.raw)}; }
inline PackMask operator>(Pack a, Pack b) { return b < a; }
inline PackMask operator>=(Pack a, Pack b) { return b <= a; }
inline PackMask operator&&(PackMask a, PackMask b) { return {hn::And(a.raw, b.raw)}; }
inline PackMask operator||(PackMask a, PackMask b) { return {hn::Or(a.raw, b.raw)}; }

inline Pack select(PackMask mask, Pack if_true, Pack if_false) {
  return hn::IfThenElse(mask.raw, if_true.raw, if_false.raw);
}
inline PackMask is_nan(Pack x) { return {hn::IsNaN(x.raw)}; }
inline Pack abs(Pack x) { return hn::Abs(x.raw); }
inline Pack sqrt(Pack x) { return hn::Sqrt(x.raw); }
using functors::abs;
using functors::is_nan;
using functors::larger;
using functors::select;
using functors::sqrt;

/// What a kernel computes in when its elements are `T`s. float64 and integers go one plain number at a time.
template <class T>
using PackOf = std::conditional_t<std::is_same_v<ComputeType<T>, float>, Pack, ComputeType<T>>;

inline constexpr int64_t kPackSize = hn::MaxLanes(kFloats);
template <class T>
inline constexpr int64_t kLanes = std::is_same_v<PackOf<T>, Pack> ? kPackSize : 1;

inline float sum_lanes(Pack x) { return hn::ReduceSum(kFloats, x.raw); }
inline double sum_lanes(double x) { return x; }
/// A NaN may get lost.
inline float max_lanes(Pack x) { return hn::ReduceMax(kFloats, x.raw); }
inline double max_lanes(double x) { return x; }

/// Loads and stores whole packs, converting from and to the element type.
struct AllLanes {
  static Pack load(const float* from) { return hn::LoadU(kFloats, from); }
  static Pack load(const BFloat16* from) { return widen<hwy::bfloat16_t>(from); }
  static Pack load(const Float16* from) {
    if constexpr (kConvertsFloat16) return widen<hwy::float16_t>(from);
    std::array<float, kPackSize> wide;
    std::copy_n(from, kPackSize, wide.begin());
    return load(wide.data());
  }
  static double load(const double* from) { return *from; }
  static int64_t load(const int64_t* from) { return *from; }

  static void store(float* to, Pack x) { hn::StoreU(x.raw, kFloats, to); }
  static void store(BFloat16* to, Pack x) { narrow<hwy::bfloat16_t>(to, x); }
  static void store(Float16* to, Pack x) {
    if constexpr (kConvertsFloat16) return narrow<hwy::float16_t>(to, x);
    std::array<float, kPackSize> wide;
    store(wide.data(), x);
    std::ranges::copy(wide, to);
  }
  static void store(double* to, double x) { *to = x; }
  static void store(int64_t* to, int64_t x) { *to = x; }

  /// A store that need not fetch what it overwrites, and may bypass the caches. `to` is aligned to the size
  /// of what is stored, and other threads see it after `hwy::FlushStream`.
  static void stream(BFloat16* to, Pack x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    const hn::Rebind<uint16_t, FloatTag> halves;
    const auto narrowed = hn::DemoteTo(hn::Rebind<hwy::bfloat16_t, FloatTag>(), x.raw);
    hn::Stream(hn::BitCast(halves, narrowed), halves, reinterpret_cast<uint16_t*>(to));
#else
    store(to, x);
#endif
  }

  /// `x`, with `filler` in the lanes that lie past the end. A sum over lanes needs it.
  template <class V>
  static V fill_rest(V x, V /*filler*/) {
    return x;
  }

 private:
  /// Where no instruction does it, Highway's stand-in loses infinities and NaN.
  static constexpr bool kConvertsFloat16 = (HWY_TARGET & (HWY_SSE2 | HWY_EMU128 | HWY_SCALAR)) == 0;

  template <class Narrow>
  static Pack widen(const void* from) {
    return hn::PromoteTo(kFloats,
                         hn::LoadU(hn::Rebind<Narrow, FloatTag>(), static_cast<const Narrow*>(from)));
  }
  template <class Narrow>
  static void narrow(void* to, Pack x) {
    const hn::Rebind<Narrow, FloatTag> tag;
    hn::StoreU(hn::DemoteTo(tag, x.raw), tag, static_cast<Narrow*>(to));
  }
};

/// The same for the last, short pack of a run. The missing lanes load as zero.
struct FirstLanes {
  size_t count;

  template <class T>
  Pack load(const T* from) const {
    if constexpr (std::is_same_v<T, float>) {
      return hn::LoadN(kFloats, from, count);
    } else {
      std::array<T, kPackSize> padded{};
      std::memcpy(padded.data(), from, count * sizeof(T));
      return AllLanes::load(padded.data());
    }
  }

  template <class T>
  void store(T* to, Pack x) const {
    if constexpr (std::is_same_v<T, float>) {
      hn::StoreN(x.raw, kFloats, to, count);
    } else {
      std::array<T, kPackSize> padded;
      AllLanes::store(padded.data(), x);
      std::memcpy(to, padded.data(), count * sizeof(T));
    }
  }

  void stream(BFloat16* to, Pack x) const { store(to, x); }

  Pack fill_rest(Pack x, Pack filler) const {
    return hn::IfThenElse(hn::FirstN(kFloats, count), x.raw, filler.raw);
  }
};

/// Calls `body(i, lanes)` for each pack of a run of `count` elements; `lanes` loads and stores at `i`.
template <class T, class Body>
HWY_FLATTEN inline void for_each_pack(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) body(i, AllLanes());
  if constexpr (kLanes<T> > 1) {
    if (i < count) body(i, FirstLanes{static_cast<size_t>(count - i)});
  }
}

/// The sum of `term(i, lanes)` over a run. Short stretches add up in packs, and the stretches in double.
template <class T, class Term>
HWY_FLATTEN inline double sum_over(int64_t count, const Term& term) {
  using V = PackOf<T>;
  constexpr int64_t kStretch = 64 * kLanes<T>;
  double total = 0;
  for (int64_t start = 0; start < count; start += kStretch) {
    V partial(0);
    for_each_pack<T>(std::min(kStretch, count - start), [&](int64_t i, auto lanes) {
      partial += lanes.fill_rest(term(start + i, lanes), V(0));
    });
    total += sum_lanes(partial);
  }
  return total;
}

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
