#include <ramet/core/autograd/views.h>
#include <ramet/core/check.h>
#include <ramet/core/fusion/hooks.h>
#include <ramet/core/kernels/factories.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/runtime/allocator.h>
#include <ramet/core/tensor_making.h>

namespace ramet {
namespace {

Tensor make_tensor(const Dims& sizes, const TensorOptions& options) {
  auto impl = std::make_shared<detail::TensorImpl>();
  impl->sizes = sizes;
  impl->numel = sizes.product();
  impl->dtype = options.dtype();
  impl->device = options.device();
  impl->layout = options.layout();
  impl->version = std::make_shared<detail::VersionCounter>();
  return Tensor(std::move(impl));
}

}  // namespace

Tensor make_dense(std::shared_ptr<detail::Storage> storage, const Dims& sizes, const Dims& strides,
                  const TensorOptions& options) {
  Tensor tensor = make_tensor(sizes, options);
  tensor.impl().storage = std::move(storage);
  tensor.impl().strides = strides;
  return tensor;
}

Tensor make_sparse(detail::SparseParts parts, const Dims& sizes) {
  Tensor tensor = make_tensor(sizes, parts.values.options().layout(kSparse));
  tensor.impl().sparse = std::make_shared<detail::SparseParts>(std::move(parts));
  return tensor;
}

Tensor empty_strided(const Dims& sizes, const Dims& strides, const TensorOptions& options) {
  return kernels::empty(BackendSelect(options), sizes, strides, options);
}

Tensor allocate_dense(BackendSelect /*backend*/, const Dims& sizes, const Dims& strides,
                      const TensorOptions& options) {
  constexpr int64_t kMaxElements = int64_t{1} << 56;
  const int64_t elements = sizes.product();
  if (elements > kMaxElements) fail<OutOfMemoryError>("no device can hold a tensor of sizes {}", sizes);
  Allocator& allocator = kernels::allocator(options.device());
  return make_dense(std::make_shared<detail::Storage>(allocator, elements * element_size(options.dtype())),
                    sizes, strides, options);
}

Tensor allocate_sparse(BackendSelect /*backend*/, const Dims& sizes, const Dims& /*strides*/,
                       const TensorOptions& options) {
  return make_sparse({.indices = empty({static_cast<int64_t>(sizes.size()), 0}, {kInt64, options.device()}),
                      .values = empty({0}, {options.dtype(), options.device()}),
                      .coalesced = true},
                     sizes);
}

void copy_tensor_metadata(const Tensor& source, Tensor& destination, VersionFrom version) {
  const detail::TensorImpl& from = source.impl();
  if (!destination.defined()) destination = Tensor(std::make_shared<detail::TensorImpl>());
  detail::TensorImpl& to = destination.impl();
  if (to.version) {
    fusion::before_write(destination);
    autograd::leave_base_and_views(destination);
  }
  to.is_view = to.is_view && to.storage == from.storage;
  to.storage = from.storage;
  to.sparse = from.sparse;
  to.sizes = from.sizes;
  to.strides = from.strides;
  to.offset = from.offset;
  to.numel = from.numel;
  to.dtype = from.dtype;
  to.device = from.device;
  to.layout = from.layout;
  if (version == VersionFrom::Source) {
    to.version = from.version;
    to.history_seen = from.version->history_changes;
  } else if (!to.version) {
    to.version = std::make_shared<detail::VersionCounter>();
  }
}

Tensor borrow_on(const Tensor& tensor, Device device) {
  if (!tensor.is_cpu() || !device.is_cpu() || tensor.device() == device || tensor.is_sparse())
    return tensor.to(device);
  Tensor borrowed = tensor.detach();
  borrowed.impl().device = device;
  return borrowed;
}

Tensor alias(const Tensor& base, const Dims& sizes, const Dims& strides, int64_t offset) {
  Tensor result;
  copy_tensor_metadata(base, result, VersionFrom::Source);
  detail::TensorImpl& impl = result.impl();
  impl.sizes = sizes;
  impl.strides = strides;
  impl.offset = offset;
  impl.numel = sizes.product();
  return result;
}

}  // namespace ramet
