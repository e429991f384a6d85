#pragma once

#include <ramet/core/tensor.h>

#include <initializer_list>
#include <string_view>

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
/// Each vector, expanded to the grid of all. `indexing` is "ij", or "xy" to swap the first two dimensions.
std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors, std::string_view indexing = "ij");

/// Uniform in [0, 1).
Tensor rand(const Dims& sizes, const TensorOptions& options = {});
Tensor randn(const Dims& sizes, const TensorOptions& options = {});
/// Uniform in [low, high); int64 by default.
Tensor randint(int64_t low, int64_t high, const Dims& sizes, const TensorOptions& options = {});
Tensor randperm(int64_t size, const TensorOptions& options = {});
/// Each element is 1 with its probability, and else 0.
Tensor bernoulli(const Tensor& probabilities);
/// Draws int64 indices from a vector of `weights`, or from each row of a matrix. They need not add up to 1.
Tensor multinomial(const Tensor& weights, int64_t num_samples, bool replacement = false);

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

Tensor strided_blob(void* data, const Dims& sizes, const Dims& strides, const TensorOptions& options,
                    std::shared_ptr<const void> owner);

/// A converted copy of `values`, which are int64 or float64 on the CPU.
Tensor tensor_from(const Tensor& values, DType dtype, const TensorOptions& options);

/// A number, or a list of such.
struct NestedList {
  template <class T>
    requires std::is_arithmetic_v<T>
  NestedList(T value) : number(value) {}
  NestedList(std::initializer_list<NestedList> list) : items(list) {}
  template <class T>
  NestedList(const std::vector<T>& list) : items(list.begin(), list.end()) {}

  std::optional<Scalar> number;
  std::vector<NestedList> items;
};

}  // namespace detail

/// The same with `strides`, which count elements and are not negative. As a template, it leaves `{}` in their
/// place to mean the options.
template <class = void>
Tensor from_blob(void* data, const Dims& sizes, const Dims& strides, const TensorOptions& options = {},
                 std::shared_ptr<const void> owner = {}) {
  return detail::strided_blob(data, sizes, strides, options, std::move(owner));
}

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
/// From one number, or from nested lists of equal lengths: `tensor({{1, 2}, {3, 4}})`. The default dtype is
/// the first of bool, int64 and float32 that is of the kind of every number.
Tensor tensor(const detail::NestedList& values, const TensorOptions& options = {});
template <class T>
Tensor tensor(const std::vector<std::vector<T>>& rows, const TensorOptions& options = {}) {
  return tensor(detail::NestedList(rows), options);
}

/// A sparse tensor from int64 `indices` [sparse_dim, nnz] and `values` [nnz, dense sizes...], which it
/// shares. Sparse tensors carry gradients but have none of their own, so `values` must not require one.
Tensor sparse_coo_tensor(const Tensor& indices, const Tensor& values, const Dims& sizes);

}  // namespace ramet
