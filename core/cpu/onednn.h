#pragma once

// Runs oneDNN primitives on our threads and in our memory.

#include <ramet/core/ops/factories.h>
#include <ramet/core/tensor_making.h>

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

/// Runs `tuned(out, a, b)` on the factors as they are if oneDNN is fast at their dtype, else on float32
/// copies.
template <class Tuned>
void widening_if_needed(const Tensor& out, const Tensor& a, const Tensor& b, const Tuned& tuned) {
  const bool native = a.dtype() == kFloat32 || (a.dtype() == kBFloat16 && has_native_bfloat16());
  if (native && tuned(out, a, b)) return;
  const Tensor wide = out.dtype() == kFloat32 ? out : empty_like(out, kFloat32);
  tuned(wide, a.to(kFloat32), b.to(kFloat32));
  if (!wide.is_same(out)) out.copy_(wide);
}

/// A dimension of size 1 may have any stride, but oneDNN recognises a layout only by its usual ones.
inline Tensor with_strides(const Tensor& tensor, const Dims& strides) {
  return strides == tensor.strides() ? tensor
                                     : alias(tensor, tensor.sizes(), strides, tensor.storage_offset());
}

}  // namespace ramet::cpu
