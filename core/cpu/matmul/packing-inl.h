// Copies a part of a factor into the float32 layout in which the micro-kernel reads it fastest.

#if defined(RAMET_CORE_CPU_PACKING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_PACKING_INL_H
#undef RAMET_CORE_CPU_PACKING_INL_H
#else
#define RAMET_CORE_CPU_PACKING_INL_H
#endif

#include <ramet/core/cpu/matmul/microkernel-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

/// `count` runs of `length` adjacent elements, `stride` elements apart.
template <class T>
struct Lines {
  const T* data;
  int64_t stride;
  int64_t count;
  int64_t length;
};

/// Groups of rows or columns, each of which the micro-kernel reads from start to end.
struct Panels {
  float* data;
  int64_t stride;

  float* operator[](int64_t panel) const { return data + panel * stride; }
};

/// With `kRounds`, the nearest bfloat16.
template <bool kRounds>
HWY_INLINE Pack rounded(Pack x) {
  if constexpr (!kRounds) return x;
  const hn::RebindToUnsigned<FloatTag> words;
  const auto bits = hn::BitCast(words, x.raw);
  const auto half = hn::Add(hn::Set(words, 0x7FFF), hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1)));
  const auto nearest = hn::BitCast(kFloats, hn::And(hn::Add(bits, half), hn::Set(words, 0xFFFF0000)));
  return hn::Or(nearest, hn::VecFromMask(kFloats, is_nan(x).raw));
}

/// Each line is one step of the depth. Panel `i` gets elements [i * kWidth, (i + 1) * kWidth) of every line,
/// and needs room for a pack beyond its end.
template <int64_t kWidth, bool kRounds, class T>
HWY_NOINLINE void pack_across(Panels panels, Lines<T> lines) {
  constexpr int64_t kLinesAtOnce = 8;
  constexpr int64_t kRead = ceil_div(kWidth, kPackSize) * kPackSize;
  for (int64_t first = 0; first < lines.count; first += kLinesAtOnce) {
    const int64_t count = std::min(kLinesAtOnce, lines.count - first);
    for (int64_t start = 0; start < lines.length; start += kWidth) {
      const T* from = lines.data + first * lines.stride + start;
      float* to = panels[start / kWidth] + first * kWidth;
      const auto copy = [&](int64_t length) {
        // What a pack writes past `kWidth`, the next line overwrites.
        for (int64_t k = 0; k < count; ++k, from += lines.stride, to += kWidth) {
          for_each_pack<float>(length, [&](int64_t i, auto lanes) {
            AllLanes::store(to + i, rounded<kRounds>(lanes.load(from + i)));
          });
        }
      };
      start + kRead <= lines.length ? copy(kRead) : copy(lines.length - start);
    }
  }
}

#if HWY_TARGET != HWY_SCALAR

/// 16 bytes from `offset` of every fourth line, side by side.
template <class Tag, class T>
HWY_INLINE hn::Vec<Tag> load_quarters(Tag tag, const T* const* lines, int64_t offset) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::BitCast(
        tag, hn::LoadU(hn::Repartition<uint8_t, Tag>(), reinterpret_cast<const uint8_t*>(*lines + offset)));
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_quarters(half, lines + hn::MaxLanes(half), offset),
                       load_quarters(half, lines, offset));
  }
}

/// Transposes 16 bytes of each of `kPackSize` lines into rows of a panel. The loads move whole quarters into
/// place, which leaves only the cheap shuffles within them.
template <bool kRounds, class T>
HWY_INLINE void transpose_quarters(float* to, const T* const* lines, int64_t offset) {
  const hn::RebindToUnsigned<FloatTag> words;
  const auto line = [&](int i) { return load_quarters(words, lines + i, offset); };
  const auto even_lower = hn::InterleaveLower(words, line(0), line(2));
  const auto even_upper = hn::InterleaveUpper(words, line(0), line(2));
  const auto odd_lower = hn::InterleaveLower(words, line(1), line(3));
  const auto odd_upper = hn::InterleaveUpper(words, line(1), line(3));
  const auto store = [&](hn::Vec<decltype(words)> row) {
    AllLanes::store(std::exchange(to, to + kBlockColumns), rounded<kRounds>(hn::BitCast(kFloats, row)));
  };
  const auto store_words = [&](hn::Vec<decltype(words)> row) {
    if constexpr (sizeof(T) == sizeof(float)) return store(row);
    store(hn::ShiftLeft<16>(row));
    store(hn::And(row, hn::Set(words, 0xFFFF0000)));
  };
  store_words(hn::InterleaveLower(words, even_lower, odd_lower));
  store_words(hn::InterleaveUpper(words, even_lower, odd_lower));
  store_words(hn::InterleaveLower(words, even_upper, odd_upper));
  store_words(hn::InterleaveUpper(words, even_upper, odd_upper));
}

#endif

/// The panels of `pack_across<kBlockColumns>`, from lines that run along the depth.
template <bool kRounds, class T>
HWY_NOINLINE HWY_FLATTEN void pack_transposed(Panels panels, Lines<T> lines) {
  for (int64_t first = 0; first < lines.count; first += kPackSize) {
    float* to = panels[first / kBlockColumns] + first % kBlockColumns;
    // The last line also stands in for those past the end, whose sums nobody stores.
    std::array<const T*, kPackSize> from;
    for (int64_t i = 0; i < kPackSize; ++i)
      from[i] = lines.data + std::min(first + i, lines.count - 1) * lines.stride;
    int64_t k = 0;
#if HWY_TARGET != HWY_SCALAR
    for (constexpr int64_t kStep = 16 / sizeof(T); k + kStep <= lines.length; k += kStep)
      transpose_quarters<kRounds>(to + k * kBlockColumns, from.data(), k);
#endif
    for (; k < lines.length; ++k) {
      for (int64_t i = 0; i < kPackSize; ++i)
        to[k * kBlockColumns + i] =
            kRounds ? static_cast<float>(BFloat16(from[i][k])) : static_cast<float>(from[i][k]);
    }
  }
}

/// Each line as a panel of its own.
template <class T>
HWY_NOINLINE void pack_lines(Panels panels, Lines<T> lines) {
  for (int64_t line = 0; line < lines.count; ++line) {
    const T* from = lines.data + line * lines.stride;
    float* to = panels[line];
    for_each_pack<float>(lines.length,
                         [&](int64_t i, auto lanes) { AllLanes::store(to + i, lanes.load(from + i)); });
  }
}

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
