#pragma once

#include <ramet/core/tensor.h>

#include <initializer_list>

namespace ramet {

// A number that an integer dtype cannot hold is an error. One too large for a floating dtype becomes
// infinite.

/// The elements are not initialised.
Tensor empty(const Dims& sizes, const TensorOptions& options = {},
             MemoryFormat format = MemoryFormat::Contiguous);
Tensor zeros(const Dims& sizes, const TensorOptions& options = {});
Tensor ones(const Dims& sizes, const TensorOptions& options = {});
/// The default dtype follows `value`: bool, int64 or float32.
Tensor full(const Dims& sizes, Scalar value, const TensorOptions& options = {});
Tensor eye(int64_t size, const TensorOptions& options = {});
/// The default dtype is int64 if all arguments are integers, else float32.
Tensor arange(Scalar end, const TensorOptions& options = {});
Tensor arange(Scalar start, Scalar end, const TensorOptions& options = {});
Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options = {});
Tensor linspace(double start, double end, int64_t steps, const TensorOptions& options = {});

/// Uniform in [0, 1).
Tensor rand(const Dims& sizes, const TensorOptions& options = {});
Tensor randn(const Dims& sizes, const TensorOptions& options = {});
/// Uniform in [low, high); int64 by default.
Tensor randint(int64_t low, int64_t high, const Dims& sizes, const TensorOptions& options = {});
Tensor randperm(int64_t size, const TensorOptions& options = {});

// These take the sizes, the memory order and whatever `options` leaves unset from `like`.
Tensor empty_like(const Tensor& like, const TensorOptions& options = {});
Tensor zeros_like(const Tensor& like, const TensorOptions& options = {});
Tensor ones_like(const Tensor& like, const TensorOptions& options = {});
Tensor full_like(const Tensor& like, Scalar value, const TensorOptions& options = {});
Tensor rand_like(const Tensor& like, const TensorOptions& options = {});
Tensor randn_like(const Tensor& like, const TensorOptions& options = {});

/// A contiguous tensor over memory that is not Ramet's, without a copy. `owner` is kept alive as long as the
/// tensor and its views; without one, the caller keeps the memory alive. The default device is `cpu`.
Tensor from_blob(void* data, const Dims& sizes, const TensorOptions& options = {},
                 std::shared_ptr<const void> owner = {});

namespace detail {
/// A converted copy of `values`, which are int64 or float64 on the CPU.
Tensor tensor_from(const Tensor& values, DType dtype, const TensorOptions& options);
}  // namespace detail

/// A copy of `values` in one dimension. The default dtype is bool, int64 or float32, by the kind of `T`.
template <class T>
Tensor tensor(const std::vector<T>& values, const TensorOptions& options = {}) {
  using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  constexpr DType kIntegral = std::is_same_v<T, bool> ? kBool : kInt64;
  constexpr DType kDefault = std::is_integral_v<T> ? kIntegral : kFloat32;
  std::vector<Wide> wide(values.begin(), values.end());
  return detail::tensor_from(from_blob(wide.data(), wide.size(), dtype_of<Wide>()),
                             options.has_dtype() ? options.dtype() : kDefault, options);
}
template <class T>
Tensor tensor(std::initializer_list<T> values, const TensorOptions& options = {}) {
  return tensor(std::vector<T>(values), options);
}

/// A sparse tensor from int64 `indices` [sparse_dim, nnz] and `values` [nnz, dense sizes...], which it
/// shares. Sparse tensors carry gradients but have none of their own, so `values` must not require one.
Tensor sparse_coo_tensor(const Tensor& indices, const Tensor& values, const Dims& sizes);

}  // namespace ramet
