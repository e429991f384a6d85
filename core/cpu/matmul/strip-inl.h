// A strip of a product: up to `kBlockRows` rows of `a` times a row of packed panels of `b`.

#include <ramet/core/cpu/matmul/packed_matmul.h>

#if defined(RAMET_CORE_CPU_STRIP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_STRIP_INL_H
#undef RAMET_CORE_CPU_STRIP_INL_H
#else
#define RAMET_CORE_CPU_STRIP_INL_H
#endif

#include <ramet/core/cpu/matmul/microkernel-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

/// So many rows of `a` are packed at once: whole cache lines, even of a column-major one.
inline constexpr int64_t kBandRows = 48;
/// The rows in a panel of a column-major `a`. Where a pack would span two strips, it is the whole band.
inline constexpr int64_t kPanelRows = kPackSize == 16 ? kBandRows : kBlockRows;

/// What is needed next: parts of the factors, and what the strip's epilogue touches. Each block of a strip
/// takes a step of all.
struct Upcoming {
  Prefetcher a;
  Prefetcher b;
  Prefetcher out = {{}, 1};
  Prefetcher aux = {{}, 1};

  HWY_INLINE void step() {
    a.step();
    b.step();
    out.step();
    aux.step();
  }
};

HWY_INLINE void advance_by_blocks(BlockProduct& product, int64_t blocks, int64_t panel_stride) {
  product.b += blocks * panel_stride;
  product.out += blocks * kBlockColumns;
  if (product.addend != nullptr) product.addend += blocks * kBlockColumns;
}

/// Nearly all the time goes here, so the steps are constants and there is no call between two blocks.
template <Word kWord, bool kRowMajor>
HWY_NOINLINE void multiply_whole_blocks(const BlockProduct& first, int64_t blocks, int64_t panel_stride,
                                        Upcoming& upcoming) {
  // On a Zen with AVX2, a shallow product waits for each new panel without this.
  constexpr int64_t kStepsAhead = HWY_TARGET == HWY_AVX2 ? 12 : 0;
  BlockProduct product = first;
  if constexpr (!kRowMajor) product.a_row_step = 1;
  product.a_depth_step = kRowMajor ? 1 : kPanelRows;
  product.b_stride = kBlockColumns;
  for (; blocks > 0; --blocks) {
    // From each row's end, since its start may share a cache line with the block before.
    HWY_UNROLL(8)
    for (int64_t row = 0; row < kBlockRows; ++row) {
      for (int64_t i = kBlockColumns - 1; i >= 0; i -= kCacheLine / int64_t{sizeof(float)})
        __builtin_prefetch(product.out + row * product.out_stride + i);
    }
    upcoming.step();
    multiply_inlined_block<kWord, kBlockRows, 2, kStepsAhead>(product, kBlockColumns);
    advance_by_blocks(product, 1, panel_stride);
  }
}

/// `product` is that of the first block. Its `a` is row-major, or column-major with columns of `kPanelRows`.
/// Its `b` has rows of `kBlockColumns`, in panels that lie `panel_stride` apart. It is changed in place: a
/// copy would read its new fields in pairs, and so wait until the last strip's results are all stored.
template <Word kWord>
void multiply_strip(BlockProduct& product, int64_t rows, int64_t columns, int64_t panel_stride,
                    Upcoming& upcoming) {
  const int64_t whole = rows == kBlockRows ? columns / kBlockColumns : 0;
  const auto multiply =
      product.a_depth_step == 1 ? multiply_whole_blocks<kWord, true> : multiply_whole_blocks<kWord, false>;
  multiply(product, whole, panel_stride, upcoming);
  advance_by_blocks(product, whole, panel_stride);
  for (int64_t column = whole * kBlockColumns; column < columns; column += kBlockColumns) {
    upcoming.step();
    multiply_block<kWord>(product, rows, std::min(kBlockColumns, columns - column));
    advance_by_blocks(product, 1, panel_stride);
  }
}

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
