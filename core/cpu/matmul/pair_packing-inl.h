// The layouts of packing-inl.h for `Word::Pair`. An odd depth ends with half a word of zeros.

#if defined(RAMET_CORE_CPU_PAIR_PACKING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_PAIR_PACKING_INL_H
#undef RAMET_CORE_CPU_PAIR_PACKING_INL_H
#else
#define RAMET_CORE_CPU_PAIR_PACKING_INL_H
#endif

#include <ramet/core/cpu/matmul/packing-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

/// Both hold bfloat16 values.
HWY_INLINE Pack as_pairs(Pack first, Pack second) {
  const hn::RebindToUnsigned<FloatTag> words;
  return hn::Or(hn::BitCast(kFloats, hn::ShiftRight<16>(hn::BitCast(words, first.raw))), second.raw);
}

/// As `pack_across`, with two lines in each step.
template <int64_t kWidth>
HWY_NOINLINE void pack_pairs_across(Panels panels, Lines<BFloat16> lines) {
  constexpr int64_t kLinesAtOnce = 8;
  constexpr int64_t kRead = ceil_div(kWidth, kPackSize) * kPackSize;
  for (int64_t first = 0; first < lines.count; first += kLinesAtOnce) {
    const int64_t count = std::min(kLinesAtOnce, lines.count - first);
    for (int64_t start = 0; start < lines.length; start += kWidth) {
      const BFloat16* from = lines.data + first * lines.stride + start;
      float* to = panels[start / kWidth] + first / 2 * kWidth;
      const auto copy = [&](int64_t length) {
        for (int64_t k = 0; k < count; k += 2, to += kWidth) {
          for_each_pack<float>(length, [&](int64_t i, auto lanes) {
            const auto line = [&](int64_t index) { return lanes.load(from + index * lines.stride + i); };
            AllLanes::store(to + i, as_pairs(line(k), k + 1 < count ? line(k + 1) : Pack(0)));
          });
        }
      };
      start + kRead <= lines.length ? copy(kRead) : copy(lines.length - start);
    }
  }
}

/// As `pack_lines`.
HWY_NOINLINE inline void pack_pair_lines(Panels panels, Lines<BFloat16> lines) {
  for (int64_t line = 0; line < lines.count; ++line) {
    panels[line][lines.length / 2] = 0;
    std::memcpy(panels[line], lines.data + line * lines.stride, lines.length * sizeof(BFloat16));
  }
}

/// The same memory as words, if each line is a whole number of them.
inline std::optional<Lines<float>> as_words(Lines<BFloat16> lines) {
  if ((lines.stride | lines.length) % 2 != 0 || reinterpret_cast<uintptr_t>(lines.data) % sizeof(float) != 0)
    return std::nullopt;
  return Lines<float>{reinterpret_cast<const float*>(lines.data), lines.stride / 2, lines.count,
                      lines.length / 2};
}

/// As `pack_transposed`. `spare` has `kPackSize` panels, each with room for a line.
inline void pack_pairs_transposed(Panels panels, Lines<BFloat16> lines, Panels spare) {
  if (const auto words = as_words(lines)) return pack_transposed<false>(panels, *words);
  for (int64_t first = 0; first < lines.count; first += kPackSize) {
    const int64_t count = std::min(kPackSize, lines.count - first);
    pack_pair_lines(spare, {lines.data + first * lines.stride, lines.stride, count, lines.length});
    pack_transposed<false, float>({panels[first / kBlockColumns] + first % kBlockColumns, panels.stride},
                                  {spare.data, spare.stride, count, ceil_div(lines.length, 2)});
  }
}

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
