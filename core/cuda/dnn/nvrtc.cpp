#include <cublasLt.h>
#include <cudnn.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <ramet/core/cuda/dnn/nvrtc.h>

#include <filesystem>

namespace ramet::cuda::dnn {
namespace {

namespace fs = std::filesystem;

constexpr int kCudaMajor = CUDART_VERSION / 1000;

fs::path folder_of(const void* function) {
  Dl_info library{};
  return dladdr(function, &library) != 0 ? fs::path(library.dli_fname).parent_path() : fs::path();
}

/// Each wheel has a folder of its own beside cuDNN's, and a toolkit has NVRTC beside cuBLASLt.
void* open_nvrtc(const std::string& name) {
  const fs::path wheels = folder_of(reinterpret_cast<const void*>(&cudnnGetVersion)) / "../..";
  for (const fs::path& folder :
       {fs::path(), wheels / fmt::format("cu{}/lib", kCudaMajor), wheels / "cuda_nvrtc/lib",
        folder_of(reinterpret_cast<const void*>(&cublasLtGetVersion))}) {
    if (void* handle = dlopen((folder / name).c_str(), RTLD_LAZY)) return handle;
  }
  return nullptr;
}

Nvrtc load() {
  const std::string name = fmt::format("libnvrtc.so.{}", kCudaMajor);
  void* handle = open_nvrtc(name);
  void* get_version = handle != nullptr ? dlsym(handle, "nvrtcVersion") : nullptr;
  if (get_version == nullptr) return {"", name + " was not found"};
  int major = 0;
  int minor = 0;
  reinterpret_cast<int (*)(int*, int*)>(get_version)(&major, &minor);
  const std::string version = fmt::format("{}.{}", major, minor);
  const fs::path builtins = folder_of(get_version) / ("libnvrtc-builtins.so." + version);
  if (dlopen(builtins.c_str(), RTLD_LAZY) != nullptr ||
      dlopen(builtins.filename().c_str(), RTLD_LAZY) != nullptr)
    return {version, ""};
  return {version, builtins.string() + " was not found"};
}

}  // namespace

const Nvrtc& load_nvrtc() {
  static const auto* once = new Nvrtc(load());
  return *once;
}

}  // namespace ramet::cuda::dnn
