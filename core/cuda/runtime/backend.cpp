// A GPU as a device: finding it, its memory and its description.

#include <ramet/core/check.h>
#include <ramet/core/cuda.h>
#include <ramet/core/cuda/runtime/capture.h>
#include <ramet/core/cuda/runtime/library_report.h>
#include <ramet/core/kernels/factories.h>
#include <ramet/core/runtime/allocator.h>
#include <ramet/core/tensor_making.h>

namespace ramet::cuda {
namespace {

class DeviceAllocator final : public Allocator {
 public:
  explicit DeviceAllocator(Device device) : Allocator(device), index_(device.index()) {}

 private:
  std::optional<void*> system_allocate(int64_t bytes) override {
    RAMET_CUDA(cudaSetDevice, index_);
    void* block = try_to_allocate(bytes);
    return block != nullptr ? std::optional(block) : std::nullopt;
  }

  /// cudaFree waits for whatever may still be using the block.
  void system_free(void* block, int64_t /*bytes*/) override {
    RAMET_CUDA(cudaSetDevice, index_);
    RAMET_CUDA(cudaFree, block);
  }

  std::string capacity() const override {
    size_t available = 0;
    size_t total = 0;
    RAMET_CUDA(cudaMemGetInfo, &available, &total);
    return fmt::format("; the GPU has {} MiB, of which {} MiB are free", total >> 20, available >> 20);
  }

  int index_;
};

Allocator& device_allocator(Device device) {
  require(device);
  static auto* allocators = [] {
    auto* all = new std::vector<std::unique_ptr<Allocator>>(device_count());  // Outlives every static tensor.
    for (int index = 0; index < device_count(); ++index)
      (*all)[index] = std::make_unique<DeviceAllocator>(Device(kCUDA, index));
    return all;
  }();
  return *(*allocators)[device.index()];
}

Tensor allocate(BackendSelect backend, const Dims& sizes, const Dims& strides, const TensorOptions& options) {
  Queue& queue = Queue::of(options.device());
  if (Capture* capture = queue.capture()) return capture->allocate(sizes, strides, options);
  Tensor fresh = allocate_dense(backend, sizes, strides, options);
  queue.take_over(fresh);
  return fresh;
}

kernels::DeviceInfo device_info(Device device) {
  require(device);
  cudaDeviceProp properties{};
  RAMET_CUDA(cudaGetDeviceProperties, &properties, device.index());
  return {fmt::format("{} (compute capability {}.{}, {} MiB)", static_cast<const char*>(properties.name),
                      properties.major, properties.minor, properties.totalGlobalMem >> 20),
          properties.major >= 8};
}

int64_t free_bytes(Device device) {
  require(device);
  size_t available = 0;
  size_t total = 0;
  RAMET_CUDA(cudaSetDevice, device.index());
  RAMET_CUDA(cudaMemGetInfo, &available, &total);
  return static_cast<int64_t>(available);
}

Discovery discover() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) {
    const std::string mismatch = library_mismatch();
    return {mismatch.empty() ? std::min(count, Device::kMaxIndex + 1) : 0, mismatch, !mismatch.empty()};
  }
  if (status == cudaSuccess || status == cudaErrorNoDevice) {
    return {0, "the NVIDIA driver found no GPU; CUDA_VISIBLE_DEVICES may hide some"};
  }
  if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
    int older_driver = 0;
    static_cast<void>(cudaDriverGetVersion(&older_driver));
    return {0,
            fmt::format("no NVIDIA driver for CUDA {} is installed ({})", CUDART_VERSION / 1000,
                        cudaGetErrorString(status)),
            status == cudaErrorInsufficientDriver && older_driver > 0};
  }
  return {0, fmt::format("the NVIDIA driver failed to start: {}", cudaGetErrorString(status)),
          /*is_fault=*/true};
}

void synchronize_device(Device device) {
  Queue& queue = Queue::of(device);
  queue.wait_for_all();  // cudaDeviceSynchronize is invalid while any thread captures a graph.
  queue.synchronize();
}

RAMET_REGISTER_KERNEL(allocator, CUDA, device_allocator);
RAMET_REGISTER_KERNEL(device_info, CUDA, device_info);
RAMET_REGISTER_KERNEL(free_bytes, CUDA, free_bytes);
RAMET_REGISTER_KERNEL(empty, CUDA, allocate);
RAMET_REGISTER_KERNEL(empty, SparseCUDA, allocate_sparse);

}  // namespace

void throw_runtime_error(cudaError_t status, std::string_view call) {
  static_cast<void>(cudaGetLastError());
  if (status == cudaErrorMemoryAllocation) fail<OutOfMemoryError>("out of memory in {}", call);
  const bool other_gpu =
      status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion;
  fail("{} failed: {} ({}){}", call, cudaGetErrorString(status), cudaGetErrorName(status),
       other_gpu ? "; build Ramet with this GPU among its CMAKE_CUDA_ARCHITECTURES" : "");
}

void* try_to_allocate(size_t bytes) {
  void* block = nullptr;
  const cudaError_t status = cudaMalloc(&block, bytes);
  if (status != cudaErrorMemoryAllocation) {
    check_status(status, "cudaMalloc");
    return block;
  }
  static_cast<void>(cudaGetLastError());  // Handled here, so it must not be blamed on the next launch.
  return nullptr;
}

}  // namespace ramet::cuda

extern "C" const ramet::cuda::Library ramet_cuda_library = {ramet::cuda::discover,
                                                            ramet::cuda::synchronize_device};
