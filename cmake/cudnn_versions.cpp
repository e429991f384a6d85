// Loads the cuDNN that its argument names, and prints its version and the major version of the CUDA that it
// was built for. Neither call needs a GPU. RametNvidiaLibraries.cmake runs this.

#include <dlfcn.h>

#include <cstdio>

int main(int argc, char** argv) {
  void* const library = argc == 2 ? dlopen(argv[1], RTLD_LAZY) : nullptr;
  if (library == nullptr) return 1;
  using Query = size_t (*)();
  const auto own = reinterpret_cast<Query>(dlsym(library, "cudnnGetVersion"));
  const auto cuda = reinterpret_cast<Query>(dlsym(library, "cudnnGetCudartVersion"));
  if (own == nullptr || cuda == nullptr) return 1;
  // Before cuDNN 9, the minor version had one digit.
  const size_t version = own();
  const size_t major = version < 10000 ? 1000 : 10000;
  std::printf("%zu.%zu.%zu;%zu", version / major, version % major / 100, version % 100, cuda() / 1000);
}
