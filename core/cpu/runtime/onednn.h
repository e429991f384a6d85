#pragma once

// Runs oneDNN primitives on our threads and in our memory.

#include <ramet/core/ops/factories.h>
#include <ramet/core/tensor_making.h>

#include <dnnl.hpp>

namespace ramet::cpu {

bool has_native_bfloat16();
/// Intel's AMX, which only oneDNN's kernels use.
bool has_matrix_unit();

/// How oneDNN sees a tensor.
dnnl::memory::desc describe_for_onednn(const Tensor& tensor);

/// One tensor of a primitive, under its `DNNL_ARG_` number. An undefined tensor is left out.
struct PrimitiveArgument {
  int number;
  const Tensor& tensor;
};

/// Whether to run oneDNN's reference code, which is hundreds of times slower, where it has nothing else for
/// float32 factors. For 16-bit factors it is always refused.
enum class Reference : uint8_t { Accept, Refuse };

/// What makes two calls the same apart from their tensors' sizes, strides and dtypes.
struct PrimitiveKey {
  std::string_view kind;
  Dims settings;
  Reference reference = Reference::Accept;
};

using PrimitiveFactory =
    std::function<dnnl::primitive_desc(const dnnl::engine&, const dnnl::primitive_attr&)>;

/// Runs the primitive that `factory` describes; the first argument is its output. The primitive is made once
/// for each thread and shape. Where it wants a tensor in a layout of its own, the tensor is reordered on
/// every call, so no copy can go stale. Returns false, having done nothing, if oneDNN has only reference
/// code that is refused, or nothing at all for 16-bit factors.
bool run_primitive(const PrimitiveKey& key, std::span<const PrimitiveArgument> arguments,
                   int64_t multiplications, const PrimitiveFactory& factory);

/// A dimension of size 1 may have any stride, but oneDNN recognises a layout only by its usual ones.
inline Tensor with_strides(const Tensor& tensor, const Dims& strides) {
  return strides == tensor.strides() ? tensor
                                     : alias(tensor, tensor.sizes(), strides, tensor.storage_offset());
}

}  // namespace ramet::cpu
