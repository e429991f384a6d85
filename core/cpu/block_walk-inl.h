// Products of any size whose factors are already in the cache.

#if defined(RAMET_CORE_CPU_BLOCK_WALK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_BLOCK_WALK_INL_H
#undef RAMET_CORE_CPU_BLOCK_WALK_INL_H
#else
#define RAMET_CORE_CPU_BLOCK_WALK_INL_H
#endif

#include <ramet/core/cpu/matmul/microkernel-inl.h>
#include <ramet/core/cpu/matmul/packed_matmul.h>

#include <span>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

/// As many floats of the right factor as stay in the first cache while all rows of the left one pass by.
inline constexpr int64_t kStripeSize = 4096;

/// Takes a product through the micro-kernel, and steps prefetchers on the way. The blocks share the rows
/// evenly, since a short last one would leave most registers idle.
class BlockWalk {
 public:
  BlockWalk(int64_t rows, int64_t depth, int64_t columns)
      : rows_(rows),
        columns_(columns),
        stripe_(std::max<int64_t>(kStripeSize / depth / kBlockColumns, 1) * kBlockColumns),
        groups_(ceil_div(rows, kBlockRows)),
        short_group_(rows / groups_),
        long_rows_(rows % groups_ * (short_group_ + 1)) {}

  int64_t steps() const { return groups_ * ceil_div(columns_, stripe_); }

  HWY_INLINE void multiply(const BlockProduct& product, std::span<Prefetcher> prefetchers) const {
    BlockProduct block = product;
    for (int64_t first = 0; first < columns_; first += stripe_) {
      const int64_t end = std::min(first + stripe_, columns_);
      for (int64_t row = 0, count = 0; row < rows_; row += count) {
        count = short_group_ + (row < long_rows_ ? 1 : 0);
        for (Prefetcher& prefetcher : prefetchers) prefetcher.step();
        block.a = product.a + row * product.a_row_step;
        for (int64_t column = first; column < end; column += kBlockColumns) {
          block.out = product.out + row * product.out_stride + column;
          block.b = product.b + column;
          if (product.addend != nullptr) block.addend = product.addend + row * product.addend_stride + column;
          multiply_block(block, count, std::min(kBlockColumns, end - column));
        }
      }
    }
  }

 private:
  int64_t rows_;
  int64_t columns_;
  int64_t stripe_;
  int64_t groups_;
  int64_t short_group_;
  int64_t long_rows_;
};

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
