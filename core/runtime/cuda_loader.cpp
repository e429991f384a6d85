#include <dlfcn.h>
#include <ramet/core/check.h>
#include <ramet/core/cuda.h>
#include <ramet/core/runtime/cuda_library.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>

namespace ramet::cuda {
namespace {

constinit std::atomic<bool> deterministic_mode = true;
constinit std::atomic<bool> tf32_allowed = false;
constinit std::atomic<bool> cudnn_dropout_allowed = false;

/// Names another build of the back end, which then looks for the driver itself.
const char* library_override() {
  const char* path = std::getenv("RAMET_CUDA_LIBRARY");
  return path != nullptr && *path != '\0' ? path : nullptr;
}

std::filesystem::path library_path() {
  if (const char* path = library_override()) return path;
  Dl_info core{};
  dladdr(&deterministic_mode, &core);
  return std::filesystem::path(core.dli_fname != nullptr ? core.dli_fname : "")
      .replace_filename("libramet_cuda.so");
}

struct Loaded {
  const Library* library = nullptr;
  Discovery found;
};

Loaded load() {
  if (library_override() == nullptr && !is_built()) {
    return {
        .found = {0,
                  "this build has no CUDA back end; it is built where the CUDA Toolkit and cuDNN are found"}};
  }
  // The back end's libraries take 100 ms to load, which a machine without a driver need not pay.
  if (library_override() == nullptr && dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    return {.found = {0, "no NVIDIA driver is installed (libcuda.so.1 was not found)"}};
  }
  void* handle = dlopen(library_path().c_str(), RTLD_NOW);
  const auto* library =
      handle != nullptr ? static_cast<const Library*>(dlsym(handle, kLibrarySymbol)) : nullptr;
  if (library == nullptr)
    return {
        .found = {0, fmt::format("the CUDA back end could not be loaded: {}", dlerror()), /*is_fault=*/true}};
  return {library, library->discover()};
}

const Loaded& loaded() {
  static const auto* once = new Loaded(load());
  return *once;
}

}  // namespace

bool is_built() {
  std::error_code ignored;
  return std::filesystem::exists(library_path(), ignored);
}

int device_count() { return loaded().found.devices; }
std::string unavailable_reason() { return loaded().found.problem; }
bool has_unusable_gpus() { return loaded().found.is_fault; }

void require_any_device() {
  if (device_count() == 0) fail<InputError>("CUDA is not available: {}", unavailable_reason());
}

void require(Device device) {
  if (!device.is_cuda()) return;
  const int count = device_count();
  if (count == 0) fail<InputError>("{} is not available: {}", device, unavailable_reason());
  if (device.index() >= count) {
    fail<InputError>("{} is not available: {} found", device,
                     count == 1 ? "only cuda:0 was" : fmt::format("only cuda:0 to cuda:{} were", count - 1));
  }
}

void synchronize(Device device) {
  if (!device.is_cuda()) return;
  require(device);
  loaded().library->synchronize(device);
}

void set_deterministic(bool deterministic) { deterministic_mode = deterministic; }
bool is_deterministic() { return deterministic_mode; }

void set_allow_tf32(bool allow) { tf32_allowed = allow; }
bool allows_tf32() { return tf32_allowed; }

void set_allow_cudnn_dropout(bool allow) { cudnn_dropout_allowed = allow; }
bool allows_cudnn_dropout() { return cudnn_dropout_allowed; }

}  // namespace ramet::cuda
