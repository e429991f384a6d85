// Ways to add the products of a block of weights and 32 values of each of a few rows to their sums. Each
// takes rows of floats that its `prepare` has rewritten in place, and keeps each sum in the lanes of a `Tag`.

#if defined(RAMET_CORE_CPU_BLOCK_DOTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_BLOCK_DOTS_INL_H
#undef RAMET_CORE_CPU_BLOCK_DOTS_INL_H
#else
#define RAMET_CORE_CPU_BLOCK_DOTS_INL_H
#endif

#include <ramet/core/cpu/matmul/blocks-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

template <class Reader>
struct FloatDots {
  using Block = Reader;
  using Tag = FloatTag;

  static void prepare(float* /*row*/, int64_t /*length*/) {}

  template <size_t kRows>
  static HWY_INLINE void add(std::array<hn::Vec<Tag>, kRows>& sums, const float* rows, int64_t row_stride,
                             const std::byte* bytes) {
    const Block block(bytes);
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kBlockValues; i += kPackSize) {
      const Pack weights = block[i];
      HWY_UNROLL(4)
      for (size_t row = 0; row < kRows; ++row)
        sums[row] = hn::MulAdd(AllLanes::load(rows + row * row_stride + i).raw, weights.raw, sums[row]);
    }
  }
};

/// Two weights in bfloat16 share a lane. A shift widens the even one and a mask the odd one, so the rows are
/// sorted into a pack of even values and one of odd ones.
struct BFloat16Dots {
  using Block = PlainBlock<BFloat16>;
  using Tag = FloatTag;

  static void prepare(float* row, int64_t length) {
    for (float* packs = row; packs < row + length; packs += 2 * kPackSize) {
      Pack even;
      Pack odd;
      hn::LoadInterleaved2(kFloats, packs, even.raw, odd.raw);
      AllLanes::store(packs, even);
      AllLanes::store(packs + kPackSize, odd);
    }
  }

  template <size_t kRows>
  static HWY_INLINE void add(std::array<hn::Vec<Tag>, kRows>& sums, const float* rows, int64_t row_stride,
                             const std::byte* bytes) {
    const hn::RebindToUnsigned<Tag> words;
    HWY_UNROLL(4)
    for (int64_t i = 0; i < kBlockValues; i += 2 * kPackSize) {
      const auto pairs = hn::LoadU(words, reinterpret_cast<const uint32_t*>(bytes + i * sizeof(BFloat16)));
      const auto even = hn::BitCast(kFloats, hn::ShiftLeft<16>(pairs));
      const auto odd = hn::BitCast(kFloats, hn::And(pairs, hn::Set(words, 0xFFFF0000)));
      HWY_UNROLL(4)
      for (size_t row = 0; row < kRows; ++row) {
        const float* own = rows + row * row_stride + i;
        sums[row] = hn::MulAdd(AllLanes::load(own).raw, even, sums[row]);
        sums[row] = hn::MulAdd(AllLanes::load(own + kPackSize).raw, odd, sums[row]);
      }
    }
  }
};

#if HWY_TARGET == HWY_SCALAR
template <Compression kFormat>
using IntegerDots = FloatDots<ScaledBlock<kFormat>>;
#else
/// A level stays in the upper byte of 16 bits, so no lane has to move: a shift brings the even ones there,
/// and a mask leaves the odd ones. A row's block becomes its even integers, its odd ones, and their scale.
template <Compression kFormat>
struct IntegerDots {
  using Block = ScaledBlock<kFormat>;
  /// Four lanes for each half of a block.
  using Tag = hn::CappedTag<float, 8>;

  static void prepare(float* row, int64_t length) {
    // The four products that a lane adds up must fit 32 bits.
    constexpr float kLargest = 16383;
    constexpr float kNegligible = 0x1p-100F;
    for (float* block = row; block < row + length; block += kBlockValues) {
      Pack largest(0);
      Pack not_finite(0);
      for (int64_t i = 0; i < kBlockValues; i += kPackSize) {
        largest = hn::Max(largest.raw, abs(AllLanes::load(block + i)).raw);
        not_finite += AllLanes::load(block + i) * Pack(0);
      }
      const float most = max_lanes(largest);
      const Pack inverse(most > kNegligible ? kLargest / most : 0);
      std::array<int32_t, kBlockValues> integers;
      for (int64_t i = 0; i < kBlockValues; i += kPackSize) {
        hn::StoreU(hn::NearestInt((AllLanes::load(block + i) * inverse).raw), hn::RebindToSigned<FloatTag>(),
                   &integers[i]);
      }
      std::array<int16_t, kBlockValues> sorted;
      for (int64_t i = 0; i < kHalfBlock; ++i) {
        sorted[i] = static_cast<int16_t>(integers[2 * i]);
        sorted[kHalfBlock + i] = static_cast<int16_t>(integers[2 * i + 1]);
      }
      std::memcpy(block, sorted.data(), sizeof(sorted));
      block[kScaleAt] = most / (kLargest * 0x100) + sum_lanes(not_finite);
    }
  }

  template <size_t kRows>
  static HWY_INLINE void add(std::array<hn::Vec<Tag>, kRows>& sums, const float* rows, int64_t row_stride,
                             const std::byte* bytes) {
    const auto* block = reinterpret_cast<const uint8_t*>(bytes);
    HWY_UNROLL(2)
    for (int64_t i = 0; i < kBlockValues; i += hn::MaxLanes(kBytes)) {
      const auto levels = hn::BitCast(kShorts, levels_at(block, i));
      const auto even = hn::ShiftLeft<8>(levels);
      const auto odd = hn::And(levels, hn::Set(kShorts, -0x100));
      const auto scale = scales_at(block, i);
      HWY_UNROLL(4)
      for (size_t row = 0; row < kRows; ++row) {
        const float* own = rows + row * row_stride;
        const auto times = [&](auto some, int64_t first) {
          return hn::WidenMulPairwiseAdd(kInts, some,
                                         hn::BitCast(kShorts, hn::LoadU(Tag(), own + first / 2)));
        };
        const auto products = hn::Add(times(even, i / 2), times(odd, kHalfBlock + i / 2));
        sums[row] = hn::MulAdd(hn::ConvertTo(Tag(), products), hn::Mul(scale, hn::Set(Tag(), own[kScaleAt])),
                               sums[row]);
      }
    }
  }

 private:
  static constexpr int64_t kScaleAt = kHalfBlock;
  static constexpr hn::Repartition<uint8_t, Tag> kBytes{};
  static constexpr hn::Repartition<int16_t, Tag> kShorts{};
  static constexpr hn::RebindToSigned<Tag> kInts{};
  static constexpr hn::RebindToUnsigned<Tag> kWords{};

  /// For the values from `i` on: 0 in the lanes of a block's first half, and 4 in those of its second.
  static HWY_INLINE auto code_shifts(int64_t i) {
    return hn::And(hn::Iota(kWords, i / 4), hn::Set(kWords, 4));
  }

  static HWY_INLINE auto levels_at(const uint8_t* block, int64_t i) {
    const uint8_t* codes = block + kernels::scale_bytes(kFormat);
    if constexpr (kFormat == Compression::Int8) {
      return hn::LoadU(kBytes, codes + i);
    } else {
      const auto own = hn::Shr(hn::BitCast(kWords, hn::LoadDup128(kBytes, codes)), code_shifts(i));
      const auto table =
          hn::LoadDup128(kBytes, reinterpret_cast<const uint8_t*>(kernels::kInt4Levels.data()));
      return hn::TableLookupBytes(table, hn::And(hn::BitCast(kBytes, own), hn::Set(kBytes, 15)));
    }
  }

  static HWY_INLINE auto scales_at(const uint8_t* block, int64_t i) {
    uint32_t bits = 0;  // An `Int8` has two levels in the upper half, which the shift drops.
    std::memcpy(&bits, block, sizeof(bits));
    const auto both = hn::Set(kWords, bits);
    if constexpr (kFormat == Compression::Int8) return hn::BitCast(Tag(), hn::ShiftLeft<16>(both));
    const auto in_first_half = hn::Eq(code_shifts(i), hn::Zero(kWords));
    const auto places =
        hn::IfThenElse(in_first_half, hn::Set(kWords, 0x01008080), hn::Set(kWords, 0x03028080));
    return hn::BitCast(Tag(), hn::TableLookupBytesOr0(both, places));
  }
};
#endif

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
