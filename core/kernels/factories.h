#pragma once

#include <ramet/core/kernels/dispatch.h>

namespace ramet {
class Allocator;
}

namespace ramet::kernels {

inline constinit Kernel<Allocator&(Device device)> allocator{"allocator"};

/// `options` is complete, and `strides` are dense.
inline constinit Kernel<Tensor(BackendSelect backend, const Dims& sizes, const Dims& strides,
                               const TensorOptions& options)>
    empty{"empty"};

/// out[i] = start + i * step, for a contiguous `out`.
inline constinit Kernel<void(const Tensor& out, Scalar start, Scalar step)> arange{"arange"};

struct DeviceInfo {
  std::string description;
  bool fast_bfloat16;
};
inline constinit Kernel<DeviceInfo(Device device)> device_info{"device_info"};

/// What the driver of a GPU has left to give.
inline constinit Kernel<int64_t(Device device)> free_bytes{"free_bytes"};

}  // namespace ramet::kernels
