#pragma once

// How the stand-ins for libraries read and write device memory. They compute in float64.

#include <ramet/core/kernels/convert.h>
#include <ramet/core/visit_dtype.h>

#include <bit>
#include <span>
#include <vector>

namespace ramet::simulator {

/// Some elements of one array, in the order in which they are wanted.
struct Elements {
  DType dtype;
  std::vector<int64_t> offsets;

  /// Every element of a strided array, with the last dimension innermost.
  static Elements strided(DType dtype, std::span<const int64_t> sizes, std::span<const int64_t> strides) {
    std::vector<int64_t> offsets = {0};
    for (size_t dim = 0; dim < sizes.size(); ++dim) {
      std::vector<int64_t> finer;
      finer.reserve(offsets.size() * sizes[dim]);
      for (const int64_t offset : offsets) {
        for (int64_t i = 0; i < sizes[dim]; ++i) finer.push_back(offset + i * strides[dim]);
      }
      offsets = std::move(finer);
    }
    return {dtype, std::move(offsets)};
  }

  std::vector<double> read(const void* base) const {
    std::vector<double> values(offsets.size());
    visit_dtype(dtype, [&]<class T> {
      for (size_t i = 0; i < values.size(); ++i)
        values[i] = kernels::convert<double>(static_cast<const T*>(base)[offsets[i]]);
    });
    return values;
  }

  void write(void* base, std::span<const double> values) const {
    visit_floating(dtype, [&]<class T> {
      for (size_t i = 0; i < offsets.size(); ++i)
        static_cast<T*>(base)[offsets[i]] = kernels::convert<T>(values[i]);
    });
  }
};

/// From the first element of a strided array to the end of its last.
inline size_t bytes_spanned(DType dtype, std::span<const int64_t> sizes, std::span<const int64_t> strides) {
  int64_t last = 0;
  for (size_t dim = 0; dim < sizes.size(); ++dim) last += (sizes[dim] - 1) * strides[dim];
  return (last + 1) * element_size(dtype);
}

/// What tensor cores keep of a float32 factor.
inline void round_to_tf32(std::vector<double>& values) {
  for (double& value : values)
    value = std::bit_cast<float>((std::bit_cast<uint32_t>(static_cast<float>(value)) + 0x1000U) & ~0x1FFFU);
}

inline bool is_multiple(const void* address, uint64_t alignment) {
  return reinterpret_cast<uintptr_t>(address) % alignment == 0;
}

/// out [rows, columns] += a [rows, depth] @ b [depth, columns], all row-major.
inline void add_product(double* __restrict out, const double* a, const double* b, int64_t rows,
                        int64_t columns, int64_t depth) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < columns; ++j) out[i * columns + j] += a[i * depth + k] * b[k * columns + j];
    }
  }
}

}  // namespace ramet::simulator
