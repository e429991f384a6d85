#pragma once

// Reductions of [outer, extent, inner] along `extent`, in an order that depends on the shape alone.
//
// A reducer has:
//   Total                                what threads exchange
//   static Total merge(Total, Total)
//   std::array<Total, N> reduce(Strand)  one thread's share of N neighbouring results, which may be empty
//   void finish(int64_t result, Total)

#include <ramet/core/kernels/reductions.h>
#include <ramet/core/tensor_making.h>
#include <ramet/core/cuda/lanes.cuh>

#include <bit>

namespace ramet::cuda {

/// Some of the rows of one matrix, from one column on.
struct Strand {
  int64_t column;
  int64_t top;  // The offset of that column in the matrix's first row.
  int64_t inner;
  int64_t first_row;
  int64_t end_row;
  int step;

  __device__ bool empty() const { return first_row >= end_row; }
  /// Calls `body(offset, row)`.
  template <class Body>
  __device__ void for_each(const Body& body) const {
    for (int64_t row = first_row; row < end_row; row += step) body(top + row * inner, row);
  }
};

/// A line is the inputs of N neighbouring results. It is cut into chunks, and `depth` threads share a chunk.
struct ReducePlan {
  kernels::ReducedShape shape;
  int64_t lines;
  int depth;
  int64_t chunks;

  ReducePlan(kernels::ReducedShape reduced, int lanes, bool may_cut)
      : shape(reduced), lines(shape.outer * (shape.inner / lanes)) {
    constexpr int64_t kWantedBlocks = 1024;
    constexpr int64_t kFewestRows = 16;  // For a thread, to be worth a second pass.
    constexpr int64_t kMostRows = 4096;  // For a thread, to add in float32.
    const auto power_of_two = [](int64_t n) {
      return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(n)));
    };
    const int64_t side_by_side = std::min(power_of_two(shape.inner / lanes), int64_t{kWarpSize});
    depth = static_cast<int>(std::min(kBlockSize / side_by_side, power_of_two(ceil_div(shape.extent, 4))));
    const int64_t rows = ceil_div(shape.extent, depth);
    const int64_t wanted = std::min(ceil_div(kWantedBlocks, blocks_across()), rows / kFewestRows);
    chunks = may_cut ? std::max({wanted, ceil_div(rows, kMostRows), int64_t{1}}) : 1;
  }

  __host__ __device__ int lines_in_block() const { return kBlockSize / depth; }
  __host__ __device__ int64_t blocks_across() const { return ceil_div(lines, lines_in_block()); }
};

/// With more than one chunk it writes `partials` [outer, chunks, inner], and does not finish.
template <int N, class Reducer>
__global__ void __launch_bounds__(kBlockSize)
    reduce_kernel(ReducePlan plan, Reducer reducer, typename Reducer::Total* partials) {
  const auto [outer, extent, inner] = plan.shape;
  const int thread = static_cast<int>(threadIdx.x);
  // Neighbouring threads take neighbours in memory: rows where a row is one element, and else lines.
  const int spacing = inner == 1 ? 1 : plan.lines_in_block();
  const int rank = thread / spacing % plan.depth;
  const int64_t line = blockIdx.x % plan.blocks_across() * plan.lines_in_block() +
                       (inner == 1 ? thread / plan.depth : thread % spacing);
  const int64_t chunk = blockIdx.x / plan.blocks_across();
  const int64_t matrix = line * N / inner;
  const int64_t column = line * N % inner;
  const int64_t chunk_rows = ceil_div(extent, plan.chunks);
  const bool active = line < plan.lines;

  auto* totals = shared_memory<typename Reducer::Total>() + thread;
  if (active) {
    const auto own =
        reducer.reduce({column, matrix * extent * inner + column, inner, chunk * chunk_rows + rank,
                        std::min(extent, (chunk + 1) * chunk_rows), plan.depth});
    RAMET_UNROLL for (int k = 0; k < N; ++k) totals[k * kBlockSize] = own[k];
  }
  for (int half = plan.depth / 2; half > 0; half /= 2) {
    __syncthreads();
    if (!active || rank >= half) continue;
    for (int k = 0; k < N; ++k) {
      totals[k * kBlockSize] =
          Reducer::merge(totals[k * kBlockSize], totals[k * kBlockSize + half * spacing]);
    }
  }
  if (!active || rank != 0) return;
  for (int k = 0; k < N; ++k) {
    if (plan.chunks == 1) {
      reducer.finish(matrix * inner + column + k, totals[k * kBlockSize]);
    } else {
      partials[(matrix * plan.chunks + chunk) * inner + column + k] = totals[k * kBlockSize];
    }
  }
}

/// The second pass. Every thread has at least one chunk, since `depth` stays below `extent`.
template <class Reducer>
struct MergeChunks {
  using Total = Reducer::Total;

  Reducer reducer;
  const Total* partials;

  __device__ static Total merge(Total a, Total b) { return Reducer::merge(a, b); }
  __device__ std::array<Total, 1> reduce(Strand strand) const {
    Total total = partials[strand.top + strand.first_row * strand.inner];
    strand.first_row += strand.step;
    strand.for_each([&](int64_t offset, int64_t /*row*/) { total = merge(total, partials[offset]); });
    return {total};
  }
  __device__ void finish(int64_t result, Total total) const { reducer.finish(result, total); }
};

/// `N` divides `shape.inner`.
template <int N, class Reducer>
void reduce(Queue& queue, kernels::ReducedShape shape, const Reducer& reducer) {
  using Total = Reducer::Total;
  if (shape.outer * shape.inner == 0) return;
  const auto launch_shape = [](const ReducePlan& plan, int lanes) {
    return LaunchShape{plan.blocks_across() * plan.chunks, kBlockSize, kBlockSize * lanes * sizeof(Total)};
  };
  const ReducePlan plan(shape, N, /*may_cut=*/true);
  if (plan.chunks == 1)
    return launch(queue, reduce_kernel<N, Reducer>, launch_shape(plan, N), plan, reducer, nullptr);

  shape.extent = plan.chunks;
  const Tensor scratch =
      empty_strided(shape.outer * shape.extent * shape.inner * sizeof(Total), 1, {kUInt8, queue.device()});
  auto* partials = queue.use<Total>(scratch);
  launch(queue, reduce_kernel<N, Reducer>, launch_shape(plan, N), plan, reducer, partials);
  const ReducePlan second(shape, 1, /*may_cut=*/false);
  launch(queue, reduce_kernel<1, MergeChunks<Reducer>>, launch_shape(second, 1), second,
         MergeChunks<Reducer>{reducer, partials}, nullptr);
}

}  // namespace ramet::cuda
