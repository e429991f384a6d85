#include <dlfcn.h>
#include <ramet/core/check.h>
#include <ramet/io/net/net.h>

#include <filesystem>

namespace ramet::io {
namespace {

Net* start_net() {
  static const char kInThisLibrary = 0;
  Dl_info own{};
  dladdr(&kInThisLibrary, &own);
  const std::filesystem::path folder = std::filesystem::path(own.dli_fname).parent_path();
  void* library = dlopen((folder / "libramet_net.so").c_str(), RTLD_NOW);
  void* start = library != nullptr ? dlsym(library, kStartNetSymbol) : nullptr;
  if (start == nullptr)
    fail<InputError>("downloads need a Ramet that was built with libcurl and OpenSSL: {}", dlerror());
  return reinterpret_cast<StartNet>(start)((folder / "ramet" / "cacert.pem").c_str());
}

}  // namespace

Net& net() {
  static Net* const loaded = start_net();
  return *loaded;
}

}  // namespace ramet::io
