#pragma once

#include <ramet/core/kernels/strided_shape.h>
#include <ramet/core/cuda/lanes.cuh>

namespace ramet::cuda {

/// A `StridedShape` as a kernel's argument.
template <size_t Count>
class StridedIndex {
 public:
  using Offsets = std::array<int64_t, Count>;

  explicit StridedIndex(const kernels::StridedShape<Count>& shape)
      : dims_(static_cast<int>(shape.sizes.size())), items_(shape.sizes.product()) {
    for (int dim = 0; dim < dims_; ++dim) {
      sizes_[dim] = shape.sizes[dim];
      for (size_t k = 0; k < Count; ++k) strides_[dim][k] = shape.strides[k][dim];
    }
  }

  __host__ __device__ int64_t items() const { return items_; }

  /// Where each operand has the `item`-th element.
  __device__ Offsets offsets(int64_t item) const {
    Offsets result{};
    for (int dim = dims_ - 1; dim >= 0; --dim) {
      const int64_t rest = dim > 0 ? item / sizes_[dim] : 0;
      const int64_t position = item - rest * sizes_[dim];
      RAMET_UNROLL for (size_t k = 0; k < Count; ++k) result[k] += position * strides_[dim][k];
      item = rest;
    }
    return result;
  }

 private:
  int dims_;
  int64_t items_;
  std::array<int64_t, Dims::kCapacity> sizes_{};
  std::array<Offsets, Dims::kCapacity> strides_{};
};

}  // namespace ramet::cuda
