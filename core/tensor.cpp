// A tensor's properties, and access to its elements.

#include <ramet/core/compressed.h>
#include <ramet/core/op.h>
#include <ramet/core/runtime/allocator.h>
#include <ramet/core/strides.h>
#include <ramet/core/visit_dtype.h>

namespace ramet {
namespace {

constinit thread_local detail::CopyLog* current_copy_log = nullptr;

size_t position_of(int64_t dim, const Tensor& tensor, std::string_view method) {
  const int64_t rank = tensor.dim();
  RAMET_CHECK(dim >= -rank && dim < rank, "{}: a tensor of sizes {} has no dimension {}", method,
              tensor.sizes(), dim);
  return static_cast<size_t>(dim < 0 ? dim + rank : dim);
}

}  // namespace

constinit std::atomic<int> detail::CopyLog::open_logs = 0;

detail::CopyLog::CopyLog() : outer_(current_copy_log) {
  current_copy_log = this;
  ++open_logs;
}

detail::CopyLog::~CopyLog() {
  current_copy_log = outer_;
  --open_logs;
}

void detail::CopyLog::append(Entry entry) {
  if (current_copy_log != nullptr) current_copy_log->entries_.push_back(entry);
}

void Tensor::throw_undefined() { throw Error("the tensor is undefined"); }

int64_t Tensor::size(int64_t dim) const { return sizes()[position_of(dim, *this, "size")]; }

int64_t Tensor::stride(int64_t dim) const {
  RAMET_CHECK(!is_sparse(), "stride: a sparse tensor has no strides");
  return strides()[position_of(dim, *this, "stride")];
}

bool Tensor::is_contiguous(MemoryFormat format) const {
  return !is_sparse() && same_strides(sizes(), strides(), dense_strides(sizes(), format));
}

bool Tensor::is_alias_of(const Tensor& other) const {
  return impl().storage == other.impl().storage && impl().sparse == other.impl().sparse;
}

void* Tensor::data_ptr() const {
  if (fusion::Tape* tape = fusion::recording_tape()) fusion::before_pointer(*tape, *this);
  RAMET_CHECK(!is_sparse(), "data_ptr: a sparse tensor has no block of elements; use values() or to_dense()");
  RAMET_CHECK(!is_meta() || !is_observed(), "data_ptr: a tensor that is traced on meta has no elements");
  RAMET_CHECK(
      !impl().storage->compressed,
      "this op needs plain elements, but the frozen weight {} is held as {}; give it a clone() of the "
      "weight, or set train.frozen_dtype to float32",
      sizes(), compression_name(impl().storage->compressed->format));
  auto* data = static_cast<std::byte*>(impl().storage->data());
  return data == nullptr ? nullptr : data + storage_offset() * element_size(dtype());
}

void* Tensor::typed_data(DType expected) const {
  RAMET_CHECK(dtype() == expected, "data_ptr: asked for {}, but the tensor holds {}", expected, dtype());
  return data_ptr();
}

Tensor Tensor::on_host(DType dtype) const {
  RAMET_CHECK(!is_meta(), "a tensor on meta has no values to read");
  return detach().to_dense().to(is_cpu() ? device() : Device(kCPU), dtype).contiguous();
}

Scalar Tensor::item() const {
  RAMET_CHECK(numel() == 1, "item: the tensor must have one element, but its sizes are {}", sizes());
  const Tensor host = is_cpu() && !is_sparse() ? decompressed(*this) : on_host(dtype());
  Scalar value;
  visit_dtype(dtype(), [&]<class T> {
    using Plain = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
    value = static_cast<Plain>(*host.data_ptr<T>());
  });
  return value;
}

}  // namespace ramet
