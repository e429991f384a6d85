#pragma once

#include <ramet/core/strides.h>

#include <array>

namespace ramet::kernels {

/// The same sizes under the strides of `Count` operands, simplified: dimensions follow the memory order of
/// the first operand, and neighbours that all operands can walk as one are merged. There is at least one
/// dimension.
template <size_t Count>
struct StridedShape {
  Dims sizes;
  std::array<Dims, Count> strides;

  StridedShape(const Dims& full_sizes, const std::array<Dims, Count>& full_strides) {
    for (const int64_t dim : memory_order(full_sizes, full_strides[0])) {
      const int64_t size = full_sizes[dim];
      if (size == 1) continue;
      bool merges = !sizes.empty();
      for (size_t k = 0; merges && k < Count; ++k) merges = strides[k].back() == full_strides[k][dim] * size;
      if (!merges) add_dimension();
      sizes.back() *= size;
      for (size_t k = 0; k < Count; ++k) strides[k].back() = full_strides[k][dim];
    }
    if (sizes.empty()) add_dimension();
  }

 private:
  void add_dimension() {
    sizes.push_back(1);
    for (Dims& operand : strides) operand.push_back(1);
  }
};

}  // namespace ramet::kernels
