#include <dlfcn.h>
#include <ramet/core/check.h>
#include <ramet/io/files/part_library.h>

namespace ramet::io {

std::filesystem::path library_folder() {
  static const char kInThisLibrary = 0;
  Dl_info own{};
  dladdr(&kInThisLibrary, &own);
  return std::filesystem::path(own.dli_fname).parent_path();
}

void* load_part(const char* library, const char* symbol, std::string_view lack) {
  void* handle = dlopen((library_folder() / library).c_str(), RTLD_NOW);
  void* address = handle != nullptr ? dlsym(handle, symbol) : nullptr;
  if (address == nullptr) fail<InputError>("{}: {}", lack, dlerror());
  return address;
}

}  // namespace ramet::io
