// Each thread takes a rectangle of the result, and shares nothing with the others. It packs a block of `b`
// that fits the second cache, and sweeps it with strips of `a`, each of which stays in the first. Meanwhile
// it fetches what it will pack next, so that weights stream in from memory behind the arithmetic.

#include <ramet/core/check.h>
#include <ramet/core/cpu/matmul/compressed_factor.h>
#include <ramet/core/cpu/matmul/matmul.h>
#include <ramet/core/cpu/matmul/packed_matmul.h>
#include <ramet/core/cpu/runtime/onednn.h>
#include <sys/mman.h>

#include <cstdlib>
#include <numeric>
#include <variant>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/matmul/packed_matmul.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/matmul/pair_packing-inl.h>
#include <ramet/core/cpu/matmul/strip-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

// Sizes in words. A strip of `a` takes 6 or 8 KiB, and a block of `b` 256.
constexpr int64_t kMaxDepth = 256;
constexpr int64_t kMaxBlockOfB = 65536;
constexpr int64_t kMaxColumns = 512;
constexpr int64_t kMaxRows = 768;
/// Keeps panels off each other's cache sets, and takes what packing writes past their ends.
constexpr int64_t kPanelGap = kCacheLine / sizeof(float);

// The workspace holds a band of `a`, a block of `b`, the sums of a 16-bit result, and then the lines of a
// compressed `b` on their way into the block.
constexpr int64_t kRoomForA = kBandRows * (kMaxDepth + kPanelGap);
constexpr int64_t kRoomForB = kMaxBlockOfB + kMaxColumns * kPanelGap;
constexpr int64_t kRoomForSums = kMaxRows * kMaxColumns;
constexpr int64_t kRoomForLines =
    kBlockColumns * CompressedFactor::room_for(std::max(kMaxColumns, 2 * kMaxDepth));
static_assert((kRoomForA + kRoomForB + kRoomForSums + kRoomForLines) * sizeof(float) <= kWorkspaceBytes);

/// The size of the fewest equal pieces that cover `total`, as a multiple of `unit`, which divides `most`.
int64_t even_piece(int64_t total, int64_t most, int64_t unit) {
  return ceil_div(ceil_div(total, ceil_div(total, most)), unit) * unit;
}

template <class T>
Lines<T> lines_of(const Patch& patch) {
  return {reinterpret_cast<const T*>(patch.data), patch.stride, patch.count, patch.length};
}

using RightFactor = std::variant<Factor, CompressedFactor>;

RightFactor right_factor(const Tensor& b, int64_t matrix) {
  return is_compressed(b) ? RightFactor(CompressedFactor(b)) : RightFactor(Factor(b, matrix));
}

struct ProductBlock {
  Range rows;
  Range columns;
  Range depth;
};

/// One thread's share of one matrix.
template <Word kWord>
class Share {
 public:
  Share(const Product& product, const Epilogue& epilogue, int64_t matrix, Range rows, Range columns)
      : a_(product.a, matrix),
        b_(right_factor(product.b, matrix)),
        epilogue_(epilogue),
        accumulates_(product.accumulates),
        bias_(product.bias.defined() ? product.bias.data_ptr<float>() : nullptr),
        out_(product.out.dtype() == kFloat32 ? product.out.data_ptr<float>() : nullptr),
        out_stride_(product.out.size(-1)),
        first_row_(matrix * product.out.size(-2)),
        whole_{rows, columns, {0, product.a.size(-1)}},
        depth_words_(even_piece(words_for(whole_.depth.end), kMaxDepth, 16)),
        depth_step_(depth_words_ * kDepthPerWord),
        column_step_(
            even_piece(columns.size(),
                       std::min(kMaxColumns, kMaxBlockOfB / depth_words_ / kBlockColumns * kBlockColumns),
                       kBlockColumns)),
        row_step_(even_piece(rows.size(), kMaxRows, kBlockRows)),
        workspace_(thread_workspace()) {}

  void multiply() const {
    ProductBlock block{whole_.rows.first(row_step_), whole_.columns.first(column_step_),
                       whole_.depth.first(depth_step_)};
    while (!block.rows.empty()) {
      const ProductBlock next = after(block);
      multiply(block, next);
      block = next;
    }
  }

 private:
  static constexpr bool kPairs = kWord == Word::Pair;
  static constexpr int64_t kDepthPerWord = kPairs ? 2 : 1;

  static int64_t words_for(int64_t depth) { return ceil_div(depth, kDepthPerWord); }

  /// After the last block comes one without rows.
  ProductBlock after(ProductBlock block) const {
    block.depth = whole_.depth.after(block.depth, depth_step_);
    if (!block.depth.empty()) return block;
    block.depth = whole_.depth.first(depth_step_);
    block.columns = whole_.columns.after(block.columns, column_step_);
    if (!block.columns.empty()) return block;
    block.rows = whole_.rows.after(block.rows, row_step_);
    if (!block.rows.empty()) block.columns = whole_.columns.first(column_step_);
    return block;
  }

  template <bool kRounds, class T>
  static void pack_values(Panels panels, const Patch& patch, bool is_row_major) {
    if (is_row_major) return pack_across<kBlockColumns, kRounds>(panels, lines_of<T>(patch));
    pack_transposed<kRounds>(panels, lines_of<T>(patch));
  }

  void pack_patch(Panels panels, const Patch& patch, bool is_row_major) const {
    if constexpr (kPairs) {
      const Lines<BFloat16> lines = lines_of<BFloat16>(patch);
      // The room for `a` is free between two blocks.
      is_row_major ? pack_pairs_across<kBlockColumns>(panels, lines)
                   : pack_pairs_transposed(panels, lines, {workspace_, depth_words_ + kPanelGap});
    } else if (patch.element_size == sizeof(BFloat16)) {
      pack_values<false, BFloat16>(panels, patch, is_row_major);
    } else {
      a_.is_narrow() ? pack_values<true, float>(panels, patch, is_row_major)
                     : pack_values<false, float>(panels, patch, is_row_major);
    }
  }

  /// Lines along the depth are widened a panel at a time, and those across it a few steps at a time.
  void pack_compressed(Panels panels, const CompressedFactor& b, const ProductBlock& block) const {
    const bool across = b.is_row_major();
    const Range lines = across ? block.depth : block.columns;
    const int64_t step = across ? std::min<int64_t>(kBlockColumns, 8) : kBlockColumns;
    for (Range some = lines.first(step); !some.empty(); some = lines.after(some, step)) {
      const Patch wide =
          b.widen(workspace_ + kRoomForA + kRoomForB + kRoomForSums, a_.is_narrow() ? kBFloat16 : kFloat32,
                  some, across ? block.columns : block.depth);
      const int64_t done = some.begin - lines.begin;
      float* const to = across ? panels.data + words_for(done) * kBlockColumns : panels[done / kBlockColumns];
      pack_patch({to, panels.stride}, wide, across);
    }
  }

  Patch patch_of_b(const ProductBlock& block) const {
    return std::visit([&](const auto& b) { return b.patch(block.depth, block.columns); }, b_);
  }

  Panels pack_b(const ProductBlock& block) const {
    const Panels panels{workspace_ + kRoomForA, depth_words_ * kBlockColumns + kPanelGap};
    if (const auto* compressed = std::get_if<CompressedFactor>(&b_)) {
      pack_compressed(panels, *compressed, block);
    } else {
      pack_patch(panels, patch_of_b(block), std::get<Factor>(b_).is_row_major());
    }
    return panels;
  }

  std::optional<Lines<float>> usable_in_place(const Patch& rows_of_a) const {
    if constexpr (kPairs) return as_words(lines_of<BFloat16>(rows_of_a));
    return a_.is_narrow() ? std::nullopt : std::optional(lines_of<float>(rows_of_a));
  }

  /// Sets the fields of `strip` that describe `a`, and returns the step from one strip to the next.
  int64_t pack_a(BlockProduct& strip, const Patch& patch) const {
    strip.a = workspace_;
    if (!a_.is_row_major()) {
      const Panels panels{workspace_, depth_words_ * kPanelRows + kPanelGap};
      if constexpr (kPairs) {
        pack_pairs_across<kPanelRows>(panels, lines_of<BFloat16>(patch));
      } else {
        a_.is_narrow() ? pack_across<kPanelRows, false>(panels, lines_of<BFloat16>(patch))
                       : pack_across<kPanelRows, false>(panels, lines_of<float>(patch));
      }
      strip.a_row_step = 1;
      strip.a_depth_step = kPanelRows;
      return kPanelRows == kBlockRows ? panels.stride : kBlockRows;
    }
    strip.a_row_step = depth_words_ + kPanelGap;
    strip.a_depth_step = 1;
    if (const std::optional<Lines<float>> words = usable_in_place(patch)) {
      strip.a = words->data;
      strip.a_row_step = words->stride;
    } else if constexpr (kPairs) {
      pack_pair_lines({workspace_, strip.a_row_step}, lines_of<BFloat16>(patch));
    } else {
      pack_lines({workspace_, strip.a_row_step}, lines_of<BFloat16>(patch));
    }
    return kBlockRows * strip.a_row_step;
  }

  void multiply(const ProductBlock& block, const ProductBlock& next) const {
    const Panels panels = pack_b(block);
    const int64_t panel_count = ceil_div(block.columns.size(), kBlockColumns);
    const auto steps = [&](Range rows) { return ceil_div(rows.size(), kBlockRows) * panel_count; };
    Upcoming upcoming{{{}, 1}, {patch_of_b(next), steps(block.rows)}};
    for (Range band = block.rows.first(kBandRows); !band.empty();) {
      const Range following = block.rows.after(band, kBandRows);
      upcoming.a = {following.empty() ? a_.patch(next.rows.first(kBandRows), next.depth)
                                      : a_.patch(following, block.depth),
                    steps(band)};
      BlockProduct strip{};
      const int64_t strip_step = pack_a(strip, a_.patch(band, block.depth));
      for (Range rows = band.first(kBlockRows); !rows.empty(); rows = band.after(rows, kBlockRows)) {
        multiply_rows(strip, panels, block, rows, upcoming);
        strip.a += strip_step;
      }
      band = following;
    }
  }

  void multiply_rows(BlockProduct& product, Panels panels, const ProductBlock& block, Range rows,
                     Upcoming& upcoming) const {
    const int64_t offset = (first_row_ + rows.begin) * out_stride_ + block.columns.begin;
    const bool is_last = block.depth.end == whole_.depth.end;
    // A 16-bit result is summed in the workspace: all rows of the block, if the depth takes several blocks.
    const int64_t kept_row = depth_step_ < whole_.depth.end ? rows.begin - block.rows.begin : 0;
    float* const sums =
        out_ != nullptr ? out_ + offset : workspace_ + kRoomForA + kRoomForB + kept_row * column_step_;
    product.out = sums;
    product.out_stride = out_ != nullptr ? out_stride_ : column_step_;
    product.b = panels.data;
    product.b_stride = kBlockColumns;
    product.depth = words_for(block.depth.size());
    if (accumulates_ && out_ == nullptr && block.depth.begin == 0) {
      for (int64_t row = 0; row < rows.size(); ++row)
        epilogue_.load(sums + row * column_step_, offset + row * out_stride_, block.columns.size());
    }
    if (block.depth.begin > 0 || accumulates_) {
      product.addend = sums;
      product.addend_stride = product.out_stride;
    } else {
      product.addend = bias_ != nullptr ? bias_ + block.columns.begin : nullptr;
    }

    const bool finishes = is_last && (out_ == nullptr || !epilogue_.only_stores());
    if (finishes) {
      const int64_t columns = block.columns.size();
      const int64_t steps = ceil_div(columns, kBlockColumns);
      if (out_ == nullptr)
        upcoming.out = {epilogue_.out_patch(offset, out_stride_, rows.size(), columns), steps};
      upcoming.aux = {epilogue_.aux_patch(offset, out_stride_, rows.size(), columns), steps};
    }
    multiply_strip<kWord>(product, rows.size(), block.columns.size(), panels.stride, upcoming);
    if (!finishes) return;
    for (int64_t row = 0; row < rows.size(); ++row)
      epilogue_.finish(sums + row * product.out_stride, offset + row * out_stride_, block.columns.size());
  }

  Factor a_;
  RightFactor b_;
  const Epilogue& epilogue_;
  bool accumulates_;
  const float* bias_;
  float* out_;  // Null unless it is float32.
  int64_t out_stride_;
  int64_t first_row_;  // Of this matrix among all of the result's.
  ProductBlock whole_;
  int64_t depth_words_;
  int64_t depth_step_;
  int64_t column_step_;
  int64_t row_step_;
  float* workspace_;
};

/// Part `index` of `parts`, cut at multiples of `unit`.
Range part_of(int64_t total, int64_t unit, int64_t index, int64_t parts) {
  const int64_t units = ceil_div(total, unit);
  return {units * index / parts * unit, std::min(total, units * (index + 1) / parts * unit)};
}

/// Into how many parts to cut the rows and the columns, for at most `threads`.
std::pair<int64_t, int64_t> choose_grid(int64_t rows, int64_t columns, int64_t threads) {
  // Packing an element takes as long as about this many multiplications.
  constexpr int64_t kPackingOfA = 16;
  constexpr int64_t kPackingOfB = 8;
  const int64_t strips = ceil_div(rows, kBlockRows);
  const int64_t panels = ceil_div(columns, kBlockColumns);
  std::pair<int64_t, int64_t> best{1, 1};
  int64_t least = INT64_MAX;
  for (int64_t down = std::min(threads, strips); down > 0; --down) {
    const int64_t across = std::min(threads / down, panels);
    const int64_t height = std::min(rows, ceil_div(strips, down) * kBlockRows);
    const int64_t width = ceil_div(panels, across) * kBlockColumns;
    const int64_t cost = height * width + kPackingOfA * height + kPackingOfB * width;
    if (cost < least) best = {down, across};
    least = std::min(least, cost);
  }
  return best;
}

void multiply_packed(const Product& product, const Epilogue& epilogue) {
  constexpr int64_t kMinMultiplicationsPerThread = 1 << 16;
  const int64_t rows = product.out.size(-2);
  const int64_t columns = product.out.size(-1);
  const int64_t matrices = product.out.numel() / (rows * columns);
  // A thin product takes as long as one that fills the registers.
  const int64_t work =
      matrices * std::max(rows, kBlockRows) * std::max(columns, kBlockColumns) * product.a.size(-1);
  ThreadPool& pool = pool_of(product.out.device());
  const int64_t threads = std::clamp<int64_t>(work / kMinMultiplicationsPerThread, 1, pool.size());
  const auto grid = choose_grid(rows, columns, threads / std::gcd(threads, matrices));
  const int64_t down = grid.first;
  const int64_t across = grid.second;
  const int64_t shares = matrices * down * across;
  const int64_t tasks = std::min(threads, shares);
  [[maybe_unused]] const bool in_pairs =
      (is_compressed(product.b) ? product.a : product.b).dtype() == kBFloat16 && has_native_bfloat16();
  const auto task = [&](int index) {
    for (int64_t share = shares * index / tasks; share < shares * (index + 1) / tasks; ++share) {
      const int64_t matrix = share / (down * across);
      const Range its_rows = part_of(rows, kBlockRows, share / across % down, down);
      const Range its_columns = part_of(columns, kBlockColumns, share % across, across);
      if constexpr (kDensestWord == Word::Pair) {
        if (in_pairs) {
          Share<kDensestWord>(product, epilogue, matrix, its_rows, its_columns).multiply();
          continue;
        }
      }
      Share<Word::Single>(product, epilogue, matrix, its_rows, its_columns).multiply();
    }
  };
  pool.run(static_cast<int>(tasks), TaskRef(task));
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {

float* thread_workspace() {
  // One huge page: small ones would fall on the sets of the second cache unevenly.
  thread_local std::unique_ptr<void, void (*)(void*)> memory(nullptr, std::free);
  if (!memory) {
    memory.reset(std::aligned_alloc(kWorkspaceBytes, kWorkspaceBytes));
    if (!memory) fail<OutOfMemoryError>("out of memory for the workspace of a matrix product");
    madvise(memory.get(), kWorkspaceBytes, MADV_HUGEPAGE);
  }
  return static_cast<float*>(memory.get());
}

HWY_EXPORT(multiply_packed);

void packed_matmul(const Product& product, const Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(multiply_packed)(product, epilogue);
}

}  // namespace ramet::cpu
#endif
