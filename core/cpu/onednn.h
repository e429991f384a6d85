#pragma once

// Runs oneDNN primitives on our threads and in our memory.

#include <ramet/core/tensor.h>

#include <dnnl.hpp>

namespace ramet::cpu {

bool has_native_bfloat16();

/// How oneDNN sees a tensor.
dnnl::memory::desc describe_for_onednn(const Tensor& tensor);

/// One tensor of a primitive, under its `DNNL_ARG_` number. An undefined tensor is left out.
struct PrimitiveArgument {
  int number;
  const Tensor& tensor;
};

/// What makes two calls the same apart from their tensors' sizes, strides and dtypes.
struct PrimitiveKey {
  std::string_view kind;
  Dims settings;
};

using PrimitiveFactory =
    std::function<dnnl::primitive_desc(const dnnl::engine&, const dnnl::primitive_attr&)>;

/// Runs the primitive that `factory` describes; the first argument is its output. The primitive is made once
/// for each thread and shape. Where it wants a tensor in a layout of its own, the tensor is reordered on
/// every call, so no copy can go stale. Returns false, having done nothing, if oneDNN has only its slow
/// reference code or nothing at all for 16-bit factors.
bool run_primitive(const PrimitiveKey& key, std::span<const PrimitiveArgument> arguments,
                   int64_t multiplications, const PrimitiveFactory& factory);

}  // namespace ramet::cpu
