#pragma once

// Kernels that work on each row of a matrix as a whole. A warp takes a short row, and a block a long one.

#include <ramet/core/cuda/combine.cuh>
#include <ramet/core/cuda/lanes.cuh>

namespace ramet::cuda {

struct Rows {
  int64_t count;
  int64_t columns;

  /// The rows of a dense tensor.
  static Rows of(const Tensor& x, int64_t columns) {
    return {columns > 0 ? x.numel() / columns : 0, columns};
  }

  __host__ __device__ int team_size() const { return columns > 2048 ? kBlockSize : kWarpSize; }
  LaunchShape launch_shape(const Queue& queue) const {
    return {blocks_for(queue, count, kBlockSize / team_size()), kBlockSize, kCombineBytes};
  }
};

/// The threads that share a row, each taking `N` columns at a time. All of them must make the same calls.
template <class Real, int N>
class RowTeam {
 public:
  __device__ explicit RowTeam(Rows rows)
      : rows_(rows), size_(rows.team_size()), rank_(static_cast<int>(threadIdx.x) % size_) {}

  /// Calls `body(row, offset)` for each of the team's rows.
  template <class Body>
  __device__ void for_each_row(const Body& body) const {
    const int64_t teams = kBlockSize / size_;
    for (int64_t row = blockIdx.x * teams + threadIdx.x / size_; row < rows_.count;
         row += gridDim.x * teams) {
      body(row, row * rows_.columns);
    }
  }

  /// Calls `body(column)` for this thread's share of a row.
  template <class Body>
  __device__ void for_each_column(const Body& body) const {
    for (int64_t column = int64_t{rank_} * N; column < rows_.columns; column += int64_t{size_} * N)
      body(column);
  }

  /// Of the lanes that `term(column)` returns, over the whole row.
  template <class Term>
  __device__ Real sum(const Term& term) const {
    Lanes<Real, N> sums(0);
    for_each_column([&](int64_t column) { sums += term(column); });
    return combined_over(size_, sums.sum(), [](Real a, Real b) { return a + b; });
  }
  template <class Term>
  __device__ Real mean(const Term& term) const {
    return sum(term) / static_cast<Real>(rows_.columns);
  }
  /// It passes over NaN.
  template <class Term>
  __device__ Real max(const Term& term) const {
    const auto larger = [](Real a, Real b) { return b > a ? b : a; };
    Real top = -std::numeric_limits<Real>::infinity();
    for_each_column([&](int64_t column) {
      const Lanes<Real, N> lanes = term(column);
      RAMET_UNROLL for (int k = 0; k < N; ++k) top = larger(top, lanes[k]);
    });
    return combined_over(size_, top, larger);
  }

 private:
  Rows rows_;
  int size_;
  int rank_;
};

}  // namespace ramet::cuda
