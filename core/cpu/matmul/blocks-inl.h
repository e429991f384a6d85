// Readers of 32 adjacent weights, one for each way in which a matrix may hold them. Each is made from the
// address of its `kBytes`, and `[i]` gives the pack of values from `i` on. Under `kRounds` those are rounded
// to bfloat16.

#include <ramet/core/kernels/blocks.h>

#if defined(RAMET_CORE_CPU_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_BLOCKS_INL_H
#undef RAMET_CORE_CPU_BLOCKS_INL_H
#else
#define RAMET_CORE_CPU_BLOCKS_INL_H
#endif

#include <ramet/core/cpu/rounding-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

using kernels::kBlockValues;
using kernels::kHalfBlock;
static_assert(kHalfBlock % kPackSize == 0);

template <class T, bool kRounds = false>
class PlainBlock {
 public:
  static constexpr int64_t kBytes = kBlockValues * sizeof(T);
  /// Of the last block of a line, which has only `values`.
  static constexpr int64_t bytes_of(int64_t values) { return values * static_cast<int64_t>(sizeof(T)); }

  HWY_INLINE explicit PlainBlock(const std::byte* bytes) : values_(reinterpret_cast<const T*>(bytes)) {}

  HWY_INLINE Pack operator[](int64_t i) const {
    const Pack values = AllLanes::load(values_ + i);
    return kRounds ? rounded_to<BFloat16>(values) : values;
  }

 private:
  const T* values_;
};

template <Compression kFormat, bool kRounds = false>
class ScaledBlock {
 public:
  static constexpr int64_t kBytes = kernels::block_bytes(kFormat);
  static constexpr int64_t bytes_of(int64_t /*values*/) { return kBytes; }

  HWY_INLINE explicit ScaledBlock(const std::byte* bytes) : bytes_(reinterpret_cast<const uint8_t*>(bytes)) {}

  HWY_INLINE Pack operator[](int64_t i) const {
    const Pack levels = hn::ConvertTo(kFloats, levels_at(i));
    const Pack scale = scale_at(i);
    if constexpr (!kRounds) return levels * scale;
    // Veltkamp's splitting: beside 2^16 times itself, a value keeps only its first 8 bits.
    return hn::NegMulAdd(levels.raw, (scale * Pack(0x10000)).raw, (levels * (scale * Pack(0x10001))).raw);
  }

 private:
  using IntTag = hn::RebindToSigned<FloatTag>;

  HWY_INLINE Pack scale_at(int64_t i) const {
    uint16_t bits = 0;
    std::memcpy(&bits, bytes_ + (kFormat == Compression::Int8 ? 0 : i / kHalfBlock * 2), sizeof(bits));
#if HWY_TARGET == HWY_SCALAR
    return Pack(std::bit_cast<float>(uint32_t{bits} << 16));
#else
    const auto twice = hn::BitCast(IntTag(), hn::Set(hn::Repartition<uint16_t, FloatTag>(), bits));
    return hn::BitCast(kFloats, hn::ShiftLeft<16>(twice));
#endif
  }

  HWY_INLINE hn::Vec<IntTag> levels_at(int64_t i) const {
    const uint8_t* codes = bytes_ + kernels::scale_bytes(kFormat);
    const hn::Rebind<int8_t, FloatTag> levels;
    if constexpr (kFormat == Compression::Int8) {
      return hn::PromoteTo(IntTag(), hn::LoadU(levels, reinterpret_cast<const int8_t*>(codes) + i));
    } else {
#if HWY_TARGET == HWY_SCALAR
      return hn::Set(IntTag(), kernels::int4_level(codes[i % kHalfBlock] >> (i / kHalfBlock * 4) & 15));
#else
      const hn::Rebind<uint8_t, FloatTag> bytes;
      const auto both = hn::LoadU(bytes, codes + i % kHalfBlock);
      const auto own = i < kHalfBlock ? hn::And(both, hn::Set(bytes, 15)) : hn::ShiftRight<4>(both);
      const auto table = hn::LoadU(hn::Full128<int8_t>(), kernels::kInt4Levels.data());
      return hn::PromoteTo(IntTag(), hn::TableLookupBytes(table, hn::BitCast(levels, own)));
#endif
    }
  }

  const uint8_t* bytes_;
};

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
