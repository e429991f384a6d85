// Small matrices in the compute type that stay in a core's cache, and their products. Rows and columns are
// padded with zeros, so that no loop over a tile has a remainder.

#include <ramet/core/cpu/matmul/prefetch.h>
#include <ramet/core/tensor_making.h>

#if defined(RAMET_CORE_CPU_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_TILES_INL_H
#undef RAMET_CORE_CPU_TILES_INL_H
#else
#define RAMET_CORE_CPU_TILES_INL_H
#endif

#include <ramet/core/cpu/matmul/microkernel-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

inline constexpr int64_t kTilePadding = 16;
static_assert(kTilePadding % kPackSize == 0);

constexpr int64_t padded(int64_t size) { return ceil_div(size, kTilePadding) * kTilePadding; }

/// Rows that lie `stride` elements apart.
template <class T>
struct Rows {
  T* data;
  int64_t stride;

  T* operator[](int64_t row) const { return data + row * stride; }
  Rows from(int64_t row, int64_t column = 0) const { return {data + row * stride + column, stride}; }
};

/// Rows that own their memory, which is not initialised.
template <class Real>
class Tile : public Rows<Real> {
 public:
  Tile(Device device, int64_t rows, int64_t columns)
      : Rows<Real>{nullptr, padded(columns)},
        memory_(empty_strided(padded(rows) * padded(columns), 1, {dtype_of<Real>(), device})) {
    this->data = memory_.data_ptr<Real>();
  }

  void fill(Real value) const { std::fill_n(this->data, memory_.numel(), value); }

 private:
  Tensor memory_;
};

/// A part of a tensor of any floating dtype, with adjacent columns.
struct StoredRows {
  DType dtype;
  void* data;
  int64_t stride;
  int64_t rows;
  int64_t columns;

  /// Calls `body(row, elements)` for each row.
  template <class Real, class Body>
  void for_each_row(const Body& body) const {
    visit_floating(dtype, [&]<class T> {
      if constexpr (std::is_same_v<ComputeType<T>, Real>) {
        const Rows<T> stored{static_cast<T*>(data), stride};
        for (int64_t row = 0; row < rows; ++row) body(row, stored[row]);
      }
    });
  }
};

/// The rows of one head are short and far apart, which the processor does not fetch ahead by itself. This
/// asks for those that come next, a few at a time, while products keep the core busy.
class Lookahead {
 public:
  void clear() { count_ = next_ = 0; }
  void add(const StoredRows& rows) {
    const int64_t size = element_size(rows.dtype);
    parts_[count_++] = {static_cast<const char*>(rows.data), rows.stride * size, rows.columns * size,
                        rows.rows};
  }

  void advance() {
    if (next_ == count_) return;
    Part& part = parts_[next_];
    const int64_t rows = std::min<int64_t>(part.rows, 6);
    for (int64_t row = 0; row < rows; ++row) prefetch(part.data + row * part.stride, part.bytes);
    part.rows -= rows;
    if (part.rows == 0) {
      ++next_;
    } else {
      part.data += rows * part.stride;
    }
  }

 private:
  struct Part {
    const char* data;
    int64_t stride;
    int64_t bytes;
    int64_t rows;
  };

  std::array<Part, 8> parts_;
  size_t count_ = 0;
  size_t next_ = 0;
};

/// Also zeroes the padding.
template <class Real>
HWY_NOINLINE void load_tile(Rows<Real> tile, const StoredRows& source, Real factor = 1) {
  const int64_t columns = source.columns;
  source.for_each_row<Real>([=](int64_t row, const auto* from) {
    for_each_pack<Real>(columns, [=](int64_t c, auto lanes) {
      lanes.store(tile[row] + c, lanes.load(from + c) * PackOf<Real>(factor));
    });
    std::fill(tile[row] + columns, tile[row] + padded(columns), Real(0));
  });
  for (int64_t row = source.rows; row < padded(source.rows); ++row)
    std::fill_n(tile[row], padded(columns), Real(0));
}

template <class Real>
HWY_NOINLINE void store_tile(const StoredRows& target, Rows<Real> tile, Real factor = 1) {
  const int64_t columns = target.columns;
  target.for_each_row<Real>([=](int64_t row, auto* to) {
    for_each_pack<Real>(columns, [=](int64_t c, auto lanes) {
      lanes.store(to + c, lanes.load(tile[row] + c) * PackOf<Real>(factor));
    });
  });
}

/// Transposes a square of packs: each round interleaves the upper half of the rows with the lower half.
template <class V, size_t kSize>
HWY_INLINE void transpose_packs(std::array<V, kSize>& packs) {
  if constexpr (kSize > 1) {
    HWY_UNROLL(4)
    for (size_t round = 1; round < kSize; round *= 2) {
      const std::array<V, kSize> before = packs;
      HWY_UNROLL(8)
      for (size_t i = 0; i < kSize / 2; ++i) {
        packs[2 * i] = InterleaveWholeLower(kFloats, before[i].raw, before[i + kSize / 2].raw);
        packs[2 * i + 1] = InterleaveWholeUpper(kFloats, before[i].raw, before[i + kSize / 2].raw);
      }
    }
  }
}

/// `rows` and `columns` are those of `source`.
template <class Real>
HWY_NOINLINE void transpose_tile(Rows<Real> target, Rows<Real> source, int64_t rows, int64_t columns) {
  constexpr int64_t kSide = kLanes<Real>;
  for (int64_t row = 0; row < padded(rows); row += kSide) {
    for (int64_t column = 0; column < padded(columns); column += kSide) {
      std::array<PackOf<Real>, kSide> packs;
      for (int64_t i = 0; i < kSide; ++i) packs[i] = AllLanes::load(source[row + i] + column);
      transpose_packs(packs);
      for (int64_t i = 0; i < kSide; ++i) AllLanes::store(target[column + i] + row, packs[i]);
    }
  }
}

/// The left factor of a product. Its elements are read one by one, so it can be read transposed at no cost.
template <class Real>
struct LeftFactor {
  const Real* data;
  int64_t row_step;
  int64_t column_step;
};

template <class Real>
LeftFactor<Real> as_stored(Rows<Real> tile) {
  return {tile.data, tile.stride, 1};
}
template <class Real>
LeftFactor<Real> as_transposed(Rows<Real> tile) {
  return {tile.data, 1, tile.stride};
}

struct ProductShape {
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

/// Row r of a left factor counts only from column r + `lower` to column r + `upper`. Up to `kBlockRows`
/// elements on either side may be read too, and must be zeros.
struct Band {
  static constexpr int64_t kFar = int64_t{1} << 40;

  int64_t lower = -kFar;
  int64_t upper = kFar;
};

enum class Update : uint8_t { Set, Add };

/// out = a @ b, or out += a @ b. It may go on into the padding of the columns.
HWY_NOINLINE inline void multiply_tiles(Rows<float> out, Update update, LeftFactor<float> a, Rows<float> b,
                                        ProductShape shape, Lookahead& lookahead, Band band = {}) {
  constexpr int64_t kFewestAtPeak = 4;
  const int64_t columns = ceil_div(shape.columns, kPackSize) * kPackSize;
  BlockProduct block{nullptr, out.stride, nullptr, a.row_step, a.column_step,
                     nullptr, b.stride,   0,       nullptr,    out.stride};
  for (int64_t row = 0, rows = 0; row < shape.rows; row += rows) {
    const int64_t left = shape.rows - row;
    rows = left <= kBlockRows ? left : std::min(kBlockRows, left - kFewestAtPeak);
    const int64_t first = std::clamp<int64_t>(row + band.lower, 0, shape.depth);
    block.depth = std::clamp<int64_t>(row + rows + band.upper, first, shape.depth) - first;
    block.a = a.data + row * a.row_step + first * a.column_step;
    for (int64_t column = 0; column < columns; column += kBlockColumns) {
      block.out = out[row] + column;
      block.b = b[first] + column;
      block.addend = update == Update::Add ? block.out : nullptr;
      lookahead.advance();
      multiply_block(block, rows, std::min(kBlockColumns, columns - column));
    }
  }
}

HWY_NOINLINE inline void multiply_tiles(Rows<double> out, Update update, LeftFactor<double> a, Rows<double> b,
                                        ProductShape shape, Lookahead& /*lookahead*/, Band band = {}) {
  for (int64_t row = 0; row < shape.rows; ++row) {
    if (update == Update::Set) std::fill_n(out[row], shape.columns, 0.0);
    const int64_t end = std::min(row + 1 + band.upper, shape.depth);
    for (int64_t k = std::max<int64_t>(row + band.lower, 0); k < end; ++k) {
      const double factor = a.data[row * a.row_step + k * a.column_step];
      for (int64_t column = 0; column < shape.columns; ++column) out[row][column] += factor * b[k][column];
    }
  }
}

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
