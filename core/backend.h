#pragma once

#include <ramet/core/tensor.h>

#include <string_view>

namespace ramet {

/// The index into a kernel's dispatch table: a kind of device together with a layout.
enum class Backend : uint8_t { CPU, CUDA, Meta, SparseCPU, SparseCUDA, SparseMeta };

std::string_view backend_name(Backend backend);

/// Picks the back end for a factory, which has no tensor to read one from.
class BackendSelect {
 public:
  explicit BackendSelect(const TensorOptions& options)
      : backend_(combine(options.device().type(), options.layout())) {}

  Backend backend() const { return backend_; }

 private:
  static constexpr Backend combine(DeviceType type, Layout layout) {
    const bool sparse = layout == kSparse;
    switch (type) {
      case kCPU: return sparse ? Backend::SparseCPU : Backend::CPU;
      case kCUDA: return sparse ? Backend::SparseCUDA : Backend::CUDA;
      default: return sparse ? Backend::SparseMeta : Backend::Meta;
    }
  }

  Backend backend_;
};

inline Backend backend_of(const Tensor& tensor) { return BackendSelect(tensor.options()).backend(); }

}  // namespace ramet
