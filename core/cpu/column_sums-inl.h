// Sums down the columns of row-major matrices, in an order that depends on their shape alone.

#if defined(RAMET_CORE_CPU_COLUMN_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_COLUMN_SUMS_INL_H
#undef RAMET_CORE_CPU_COLUMN_SUMS_INL_H
#else
#define RAMET_CORE_CPU_COLUMN_SUMS_INL_H
#endif

#include <ramet/core/cpu/simd-inl.h>
#include <ramet/core/kernels/reductions.h>
#include <ramet/core/ops/factories.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

inline constexpr int64_t kTileColumns = 512;

/// Sums rows [first_row, end_row) of `width` columns from `first_column` into `partials`, one line for each
/// term.
template <class T, size_t Terms, class Term>
void sum_tile(ComputeType<T>* partials, int64_t first_row, int64_t end_row, int64_t first_column,
              int64_t width, const Term& term) {
  using V = PackOf<T>;
  constexpr int64_t kRowsInRegisters = 16;
  std::fill_n(partials, Terms * width, ComputeType<T>(0));
  for (int64_t start = first_row; start < end_row; start += kRowsInRegisters) {
    const int64_t stop = std::min(start + kRowsInRegisters, end_row);
    for_each_pack<T>(width, [&](int64_t i, auto lanes) {
      std::array<V, Terms> sums = term(start, first_column + i, lanes);
      for (int64_t row = start + 1; row < stop; ++row) {
        const std::array<V, Terms> values = term(row, first_column + i, lanes);
        for (size_t k = 0; k < Terms; ++k) sums[k] += values[k];
      }
      for (size_t k = 0; k < Terms; ++k) {
        ComputeType<T>* partial = partials + static_cast<int64_t>(k) * width + i;
        lanes.store(partial, lanes.load(partial) + sums[k]);
      }
    });
  }
}

/// For each of `shape.outer` matrices of `shape.extent` rows and `shape.inner` columns: sums the `Terms`
/// packs that `term(row, column, lanes)` returns, then calls `finish(matrix * columns + column, totals)` with
/// their doubles. Rows are numbered through all the matrices.
template <class T, size_t Terms, class Term, class Finish>
void column_sums(Device device, kernels::ReducedShape shape, const Term& term, const Finish& finish) {
  using Real = ComputeType<T>;
  // Enough chunks for many threads, and each short enough for float32.
  const int64_t chunk_rows = std::clamp<int64_t>(ceil_div(shape.extent, 64), 64, 4096);
  const int64_t chunks = ceil_div(shape.extent, chunk_rows);
  const int64_t tiles = ceil_div(shape.inner, kTileColumns);
  const int64_t tile_width = std::min(shape.inner, kTileColumns);
  const int64_t tile_size = static_cast<int64_t>(Terms) * tile_width;
  const Tensor scratch = empty({shape.outer * tiles * chunks * tile_size}, {dtype_of<Real>(), device});
  Real* partials = scratch.data_ptr<Real>();
  const auto width_of = [&](int64_t tile) {
    return std::min(kTileColumns, shape.inner - tile * kTileColumns);
  };

  const int64_t chunk_cost = std::min(chunk_rows, shape.extent) * tile_width;
  parallel_for_each(device, shape.outer * chunks * tiles, chunk_cost, [&](int64_t item) {
    const int64_t tile = item % tiles;
    const int64_t matrix = item / tiles / chunks;
    const int64_t first_row = matrix * shape.extent + item / tiles % chunks * chunk_rows;
    const int64_t end_row = std::min(first_row + chunk_rows, (matrix + 1) * shape.extent);
    sum_tile<T, Terms>(partials + item * tile_size, first_row, end_row, tile * kTileColumns, width_of(tile),
                       term);
  });

  parallel_for_each(device, shape.outer * tiles, (chunks + 4) * tile_size, [&](int64_t item) {
    const int64_t tile = item % tiles;
    const int64_t matrix = item / tiles;
    const int64_t width = width_of(tile);
    for (int64_t i = 0; i < width; ++i) {
      std::array<double, Terms> totals{};
      for (int64_t chunk = 0; chunk < chunks; ++chunk) {
        const Real* partial = partials + ((matrix * chunks + chunk) * tiles + tile) * tile_size + i;
        for (size_t k = 0; k < Terms; ++k) totals[k] += partial[static_cast<int64_t>(k) * width];
      }
      finish(matrix * shape.inner + tile * kTileColumns + i, totals);
    }
  });
}

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
