#pragma once

// The places where a `TensorImpl` comes into being.

#include <ramet/core/backend.h>

namespace ramet {

namespace detail {

struct SparseParts {
  Tensor indices;
  Tensor values;
  bool coalesced;
};

}  // namespace detail

Tensor make_dense(std::shared_ptr<detail::Storage> storage, const Dims& sizes, const Dims& strides,
                  const TensorOptions& options);
/// The parts are trusted.
Tensor make_sparse(detail::SparseParts parts, const Dims& sizes);

/// An uninitialised tensor with the given dense strides.
Tensor empty_strided(const Dims& sizes, const Dims& strides, const TensorOptions& options);
/// The same storage under other sizes and strides, outside the graph.
Tensor alias(const Tensor& base, const Dims& sizes, const Dims& strides, int64_t offset);

/// `tensor.to(device)` for reading only. All `cpu:N` share one memory, so among them it copies nothing.
Tensor borrow_on(const Tensor& tensor, Device device);

// Entries of `kernels::empty` for any back end that has an allocator.
Tensor allocate_dense(BackendSelect backend, const Dims& sizes, const Dims& strides,
                      const TensorOptions& options);
Tensor allocate_sparse(BackendSelect backend, const Dims& sizes, const Dims& strides,
                       const TensorOptions& options);

}  // namespace ramet
