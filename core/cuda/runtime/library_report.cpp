// The versions of NVIDIA's libraries that were loaded, and what they allow.

#include <cublasLt.h>
#include <cudnn.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <ramet/core/cuda/attention/flash_limits.h>
#include <ramet/core/cuda/dnn/nvrtc.h>
#include <ramet/core/cuda/runtime/gpu_traits.h>
#include <ramet/core/cuda/runtime/library_report.h>
#include <ramet/core/kernels/library_report.h>

namespace ramet::cuda {
namespace {

std::string cuda_version(size_t number) { return fmt::format("{}.{}", number / 1000, number % 1000 / 10); }

std::string library_version(size_t number) {
  return fmt::format("{}.{}.{}", number / 10000, number % 10000 / 100, number % 100);
}

/// A build may be without NCCL.
std::string nccl_version() {
  auto* get_version = reinterpret_cast<int (*)(int*)>(dlsym(RTLD_DEFAULT, "ncclGetVersion"));
  int number = 0;
  return get_version != nullptr && get_version(&number) == 0 ? library_version(number) : "";
}

kernels::FastPath flash_attention(int architecture) {
  std::string obstacle = flash_attention_obstacle(architecture);
  if (obstacle.empty()) obstacle = dnn::load_nvrtc().problem;
  const std::string limits = fmt::format("head sizes up to {}", largest_flash_head(architecture));
  return {"flash attention", obstacle.empty(), obstacle.empty() ? limits : obstacle};
}

kernels::LibraryReport library_report(Device device) {
  int driver = 0;
  RAMET_CUDA(cudaDriverGetVersion, &driver);
  const GpuTraits& gpu = GpuTraits::of(device);
  const bool ampere = gpu.is_ampere_or_later();
  const std::string nccl = nccl_version();
  return {{{"driver's CUDA", cuda_version(driver)},
           {"CUDA runtime", cuda_version(CUDART_VERSION)},
           {"cuBLASLt", library_version(cublasLtGetVersion())},
           {"cuDNN", library_version(cudnnGetVersion())},
           {"NVRTC", dnn::load_nvrtc().version},
           {"NCCL", nccl}},
          {{"tensor cores for bf16 and tf32", ampere, ampere ? "" : "they need an Ampere GPU or a later one"},
           flash_attention(gpu.architecture),
           {"sums through NCCL", !nccl.empty(), nccl.empty() ? "this build found no NCCL" : ""}}};
}

RAMET_REGISTER_KERNEL(library_report, CUDA, library_report);

}  // namespace

std::string library_mismatch() {
  // Such a cuDNN aborts the process once it fails to find the cuBLASLt that it was built with.
  const size_t wanted = cudnnGetCudartVersion() / 1000;
  if (wanted == CUDART_VERSION / 1000) return "";
  return fmt::format("cuDNN {} was built for CUDA {}, and Ramet for CUDA {}; install a cuDNN for CUDA {}",
                     library_version(cudnnGetVersion()), wanted, CUDART_VERSION / 1000,
                     CUDART_VERSION / 1000);
}

}  // namespace ramet::cuda
