#include <dlpack/dlpack.h>
#include <ramet/core/compressed.h>
#include <ramet/core/cuda.h>
#include <ramet/core/dlpack.h>
#include <ramet/core/ops/factory_support.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/core/strides.h>

#include <algorithm>

namespace ramet {
namespace {

struct DlpackType {
  DType dtype;
  DLDataTypeCode code;

  DLDataType described() const {
    return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * element_size(dtype)), 1};
  }
};

constexpr std::array<DlpackType, 8> kDlpackTypes = {{{kBool, kDLBool},
                                                     {kUInt8, kDLUInt},
                                                     {kInt32, kDLInt},
                                                     {kInt64, kDLInt},
                                                     {kFloat16, kDLFloat},
                                                     {kBFloat16, kDLBfloat},
                                                     {kFloat32, kDLFloat},
                                                     {kFloat64, kDLFloat}}};

/// A struct that is handed out, with all that it points to.
template <class Managed>
struct LentTensor {
  Tensor tensor;
  Dims sizes;
  Dims strides;
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the device is set before it is lent.
  Managed managed{};
};

template <class Managed>
Managed* lend_tensor(std::string_view name, const Tensor& tensor) {
  RAMET_CHECK(tensor.defined(), "{}: the tensor is undefined", name);
  RAMET_CHECK(!tensor.is_meta(), "{}: a tensor on meta has no memory to share", name);
  RAMET_CHECK(!tensor.is_sparse(),
              "{}: the tensor is sparse; share its indices() and values(), or to_dense()", name);
  RAMET_CHECK(!is_compressed(tensor), "{}: the tensor is held as {}; share a clone() of it", name,
              compression_name(compressed_matrix(tensor)->format));
  RAMET_CHECK(!tensor.requires_grad(),
              "{}: the tensor requires a gradient, which would be lost; use detach()", name);
  // The receiver's streams know nothing of ours.
  cuda::synchronize(tensor.device());

  // A handle of its own keeps the memory through the caller's `set_data`.
  auto lent = std::make_unique<LentTensor<Managed>>();
  lent->tensor = tensor.detach();
  lent->sizes = tensor.sizes();
  lent->strides = tensor.strides();
  lent->managed.dl_tensor = {
      .data = tensor.numel() > 0 ? tensor.data_ptr() : nullptr,
      .device = tensor.is_cuda() ? DLDevice{kDLCUDA, tensor.device().index()} : DLDevice{kDLCPU, 0},
      .ndim = static_cast<int32_t>(tensor.dim()),
      .dtype = std::ranges::find(kDlpackTypes, tensor.dtype(), &DlpackType::dtype)->described(),
      .shape = lent->sizes.begin(),
      .strides = lent->strides.begin(),
      .byte_offset = 0};
  lent->managed.manager_ctx = lent.get();
  lent->managed.deleter = [](Managed* self) { delete static_cast<LentTensor<Managed>*>(self->manager_ctx); };
  return &lent.release()->managed;
}

DType dtype_from_dlpack(const Op& op, DLDataType type) {
  op.check(type.lanes == 1, "each element is a vector of {} lanes, which Ramet has no dtype for", type.lanes);
  for (const DlpackType& known : kDlpackTypes) {
    if (known.code == type.code && known.described().bits == type.bits) return known.dtype;
  }
  constexpr std::array<std::string_view, 7> kKinds = {"int",    "uint",    "float", "handle",
                                                      "bfloat", "complex", "bool"};
  if (type.code < kKinds.size()) op.fail("Ramet has no dtype {}{}", kKinds[type.code], type.bits);
  op.fail("Ramet has no dtype for DLPack's type code {} with {} bits", type.code, type.bits);
}

Device device_from_dlpack(const Op& op, DLDevice given) {
  if (given.device_type == kDLCPU || given.device_type == kDLCUDAHost) return kCPU;
  op.check(given.device_type == kDLCUDA, "DLPack's device type {} is neither a CPU nor a CUDA device",
           static_cast<int>(given.device_type));
  const Device device(kCUDA, given.device_id);
  cuda::require(device);
  return device;
}

/// Keeps another library's memory until Ramet's kernels are done with it, since its owner may reuse it at
/// once.
class BorrowedMemory {
 public:
  BorrowedMemory(std::shared_ptr<const void> owner, Device device)
      : owner_(std::move(owner)), device_(device) {}
  BorrowedMemory(const BorrowedMemory&) = delete;
  BorrowedMemory& operator=(const BorrowedMemory&) = delete;
  ~BorrowedMemory() {
    try {
      cuda::synchronize(device_);
    } catch (const Error& error) {
      // It is some earlier kernel's, and a destructor cannot pass it on.
      warn_once(error.what(), error.what());
    }
  }

 private:
  std::shared_ptr<const void> owner_;
  Device device_;
};

template <class Managed>
std::shared_ptr<const void> owner_of_managed(Managed* managed) {
  RAMET_CHECK(managed != nullptr, "from_dlpack: the pointer is null");
  return {managed, [](Managed* self) {
            if (self->deleter != nullptr) self->deleter(self);
          }};
}

Tensor borrow_tensor(const DLTensor& given, std::shared_ptr<const void> owner) {
  const Op op("from_dlpack", {});
  const TensorOptions options(dtype_from_dlpack(op, given.dtype), device_from_dlpack(op, given.device));
  op.check(given.ndim >= 0 && std::cmp_less_equal(given.ndim, Dims::kCapacity),
           "the tensor has {} dimensions, but Ramet's have at most {}", given.ndim, Dims::kCapacity);
  op.check(given.ndim == 0 || given.shape != nullptr, "the shape is null");
  const Dims sizes(std::span<const int64_t>(given.shape, static_cast<size_t>(given.ndim)));
  const bool is_empty = std::ranges::count(sizes, 0) > 0;
  Dims strides = dense_strides(sizes);
  // A stride that is never taken may be anything, such as negative.
  for (size_t dim = 0; given.strides != nullptr && !is_empty && dim < sizes.size(); ++dim) {
    if (sizes[dim] > 1) strides[dim] = given.strides[dim];
  }
  void* const data =
      is_empty || given.data == nullptr ? nullptr : static_cast<std::byte*>(given.data) + given.byte_offset;
  return op.done(tensor_over(op, data, sizes, strides, options,
                             std::make_shared<BorrowedMemory>(std::move(owner), options.device())));
}

}  // namespace

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor) {
  auto* managed = lend_tensor<DLManagedTensorVersioned>("to_dlpack", tensor);
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  return managed;
}

DLManagedTensor* to_legacy_dlpack(const Tensor& tensor) {
  return lend_tensor<DLManagedTensor>("to_legacy_dlpack", tensor);
}

Tensor from_dlpack(DLManagedTensorVersioned* managed) {
  std::shared_ptr<const void> owner = owner_of_managed(managed);
  RAMET_CHECK(managed->version.major == DLPACK_MAJOR_VERSION,
              "from_dlpack: the tensor is of DLPack {}.{}, but Ramet reads version {}",
              managed->version.major, managed->version.minor, DLPACK_MAJOR_VERSION);
  RAMET_CHECK((managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) == 0,
              "from_dlpack: the tensor is read-only, and Ramet's never are; pass a copy of it");
  return borrow_tensor(managed->dl_tensor, std::move(owner));
}

Tensor from_dlpack(DLManagedTensor* managed) {
  std::shared_ptr<const void> owner = owner_of_managed(managed);
  return borrow_tensor(managed->dl_tensor, std::move(owner));
}

}  // namespace ramet
