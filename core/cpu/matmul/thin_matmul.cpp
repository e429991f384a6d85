// A product of a few rows takes as long as its weights take to arrive from memory, so it reads them once,
// where they lie, and packs nothing. Each element of the result is the dot product of a row of `a` and a line
// of `b`. It is summed in the lanes of one vector, so neither the threads nor the other rows change it.

#include <ramet/core/cpu/matmul/compressed_factor.h>
#include <ramet/core/cpu/runtime/onednn.h>
#include <ramet/core/runtime/quantized_rows.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/matmul/thin_matmul.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/matmul/block_dots-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

/// The lines that are summed and finished together, and the rows that share each widened weight.
constexpr int64_t kGroupLines = 16;
constexpr int64_t kTileRows = 4;
/// About as much as arrives from memory while one cache line is on its way.
constexpr int64_t kBytesAhead = 2048;

/// Some rows of `a`, filled up with zeros to whole blocks, and some lines of `b`.
struct ThinFactors {
  const float* rows;
  int64_t row_stride;
  int64_t depth;
  const std::byte* lines;
  int64_t line_bytes;
  int64_t line_count;
};

/// Fills `kRows` rows of `out`, which has `kGroupLines` columns.
template <class Dots, size_t kRows>
HWY_NOINLINE void multiply_group(float* out, const ThinFactors& factors) {
  using Block = Dots::Block;
  constexpr typename Dots::Tag kSums;
  // Sums of several lines need not wait for each other. They must all fit the registers.
  constexpr size_t kLines = kRows <= 2 || HWY_REGISTERS >= 32 ? 4 : 2;
  const int64_t whole = factors.depth / kBlockValues * kBlockValues;
  const int64_t row_stride = factors.row_stride;
  const int64_t tile_bytes = kLines * factors.line_bytes;
  const int64_t ahead = ceil_div(kBytesAhead, tile_bytes) * tile_bytes;
  for (int64_t first = 0; first < factors.line_count; first += kLines) {
    std::array<std::array<decltype(hn::Zero(kSums)), kRows>, kLines> sums;
    std::array<const std::byte*, kLines> blocks;
    for (size_t line = 0; line < kLines; ++line) {
      sums[line].fill(hn::Zero(kSums));
      // Past the last line, that one is summed again.
      blocks[line] =
          factors.lines + std::min<int64_t>(first + line, factors.line_count - 1) * factors.line_bytes;
    }
    const std::byte* next = blocks[0] + ahead;
    for (int64_t i = 0; i < whole; i += kBlockValues) {
      HWY_UNROLL(4)
      for (size_t line = 0; line < kLines; ++line) {
        Dots::add(sums[line], factors.rows + i, row_stride, blocks[line]);
        blocks[line] += Block::kBytes;
      }
      for (size_t at = 0; at < kLines * Block::kBytes; at += kCacheLine) __builtin_prefetch(next + at);
      next += kLines * Block::kBytes;
    }
    HWY_UNROLL(4)
    for (size_t line = 0; line < kLines; ++line) {
      if (whole < factors.depth) {
        alignas(float) std::array<std::byte, Block::kBytes> filled{};
        std::memcpy(filled.data(), blocks[line], Block::bytes_of(factors.depth - whole));
        Dots::add(sums[line], factors.rows + whole, row_stride, filled.data());
      }
      HWY_UNROLL(4)
      for (size_t row = 0; row < kRows; ++row)
        out[row * kGroupLines + first + line] = hn::ReduceSum(kSums, sums[line][row]);
    }
  }
}

struct ThinFunctions {
  void (*prepare)(float* row, int64_t length);
  /// For each number of rows, from 1 on.
  std::array<void (*)(float*, const ThinFactors&), kTileRows> multiply;
};

template <class Dots>
constexpr ThinFunctions kFunctionsOf = {
    Dots::prepare,
    {multiply_group<Dots, 1>, multiply_group<Dots, 2>, multiply_group<Dots, 3>, multiply_group<Dots, 4>}};

template <Compression kFormat>
const ThinFunctions& functions_for_blocks(bool rounds, bool in_integers) {
  if (in_integers) return kFunctionsOf<IntegerDots<kFormat>>;
  return rounds ? kFunctionsOf<FloatDots<ScaledBlock<kFormat, true>>>
                : kFunctionsOf<FloatDots<ScaledBlock<kFormat>>>;
}

const ThinFunctions& functions_for(const Product& product, bool in_integers) {
  const Tensor& b = product.b;
  const bool rounds = product.a.dtype() == kBFloat16;
  const Compression format = is_compressed(b) ? compressed_matrix(b)->format : Compression::None;
  if (format == Compression::Int8) return functions_for_blocks<Compression::Int8>(rounds, in_integers);
  if (format == Compression::Int4) return functions_for_blocks<Compression::Int4>(rounds, in_integers);
  if (format == Compression::BFloat16 || b.dtype() == kBFloat16) return kFunctionsOf<BFloat16Dots>;
  return rounds ? kFunctionsOf<FloatDots<PlainBlock<float, true>>>
                : kFunctionsOf<FloatDots<PlainBlock<float>>>;
}

/// Each thread has its own copy of the rows. A gap keeps them off each other's cache sets.
ThinFactors with_own_rows(const Tensor& a, const ThinFunctions& functions) {
  const int64_t depth = a.size(-1);
  const int64_t stride = kernels::blocks_in(depth) * kBlockValues + kCacheLine / sizeof(float);
  float* const rows = thread_workspace();
  for (int64_t row = 0; row < a.size(-2); ++row) {
    std::copy_n(a.data_ptr<float>() + row * depth, depth, rows + row * stride);
    std::fill(rows + row * stride + depth, rows + (row + 1) * stride, 0.0F);
    functions.prepare(rows + row * stride, depth);
  }
  return {rows, stride, depth, nullptr, 0, 0};
}

void multiply_thin(const Product& product, const Epilogue& epilogue, bool in_integers) {
  const Tensor& b = product.b;
  const int64_t rows = product.a.size(-2);
  const int64_t columns = b.size(-1);
  const Range depth{0, b.size(-2)};
  const Patch lines = is_compressed(b) ? CompressedFactor(b).patch(depth, {0, columns})
                                       : Factor(b, 0).patch(depth, {0, columns});
  const ThinFunctions& functions = functions_for(product, in_integers);
  const Tensor a = product.a.to(kFloat32).contiguous();
  const float* const bias = product.bias.defined() ? product.bias.data_ptr<float>() : nullptr;

  const auto finish = [&](float* sums, int64_t row, Range own) {
    const int64_t offset = row * columns + own.begin;
    std::array<float, kGroupLines> totals;
    if (product.accumulates) epilogue.load(totals.data(), offset, own.size());
    if (product.accumulates || bias != nullptr) {
      const float* addends = product.accumulates ? totals.data() : bias + own.begin;
      for (int64_t i = 0; i < own.size(); ++i) sums[i] += addends[i];
    }
    epilogue.finish(sums, offset, own.size());
  };
  const int64_t groups = ceil_div(columns, kGroupLines);
  parallel_for(a.device(), groups, kGroupLines * depth.end, [&](int64_t begin, int64_t end) {
    ThinFactors factors = with_own_rows(a, functions);
    const float* const first_row = factors.rows;
    factors.line_bytes = lines.stride * lines.element_size;
    for (int64_t group = begin; group < end; ++group) {
      const Range own = Range{group * kGroupLines, columns}.first(kGroupLines);
      factors.lines = lines.data + own.begin * factors.line_bytes;
      factors.line_count = own.size();
      for (int64_t first = 0; first < rows; first += kTileRows) {
        const int64_t count = std::min(kTileRows, rows - first);
        std::array<float, kTileRows * kGroupLines> sums;
        factors.rows = first_row + first * factors.row_stride;
        functions.multiply[count - 1](sums.data(), factors);
        for (int64_t row = 0; row < count; ++row) finish(&sums[row * kGroupLines], first + row, own);
      }
    }
  });
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
namespace {

HWY_EXPORT(multiply_thin);

constinit thread_local bool quantizes_rows = false;

bool is_thin(const Product& product) {
  // Beyond these, the arithmetic takes longer than the reading, and packing pays.
  constexpr int64_t kMostRows = 16;
  constexpr int64_t kMostRowsBesidePairs = 8;
  // A shorter sum costs less than adding up its lanes, and a smaller matrix stays in the caches.
  constexpr int64_t kLeastDepth = 128;
  constexpr int64_t kSmallMatrix = int64_t{1} << 16;
  const Tensor& a = product.a;
  const Tensor& b = product.b;
  const int64_t rows = a.size(-2);
  const int64_t depth = a.size(-1);
  if (a.dim() != 2 || rows > kMostRows || depth < kLeastDepth || b.numel() <= kSmallMatrix) return false;
  if (rows > kMostRowsBesidePairs && a.dtype() == kBFloat16 && has_native_bfloat16()) return false;
  const bool has_lines = is_compressed(b) ? is_transposed_matrix(b) : !kernels::matrix_layout(b).row_major;
  return has_lines && rows * CompressedFactor::room_for(depth) * sizeof(float) <= kWorkspaceBytes;
}

}  // namespace

bool thin_matmul(const Product& product, const Epilogue& epilogue) {
  if (!is_thin(product)) return false;
  HWY_DYNAMIC_DISPATCH(multiply_thin)(product, epilogue, quantizes_rows);
  return true;
}

}  // namespace ramet::cpu

ramet::QuantizedRowsGuard::QuantizedRowsGuard(bool enabled) : ScopedValue(cpu::quantizes_rows, enabled) {}
#endif
