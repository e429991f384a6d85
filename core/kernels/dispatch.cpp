#include <ramet/core/check.h>
#include <ramet/core/kernels/dispatch.h>

namespace ramet {
namespace {

std::vector<const KernelTable*>& tables() {
  static std::vector<const KernelTable*> list;
  return list;
}

}  // namespace

std::string_view backend_name(Backend backend) {
  constexpr std::array<std::string_view, kBackendCount> kNames = {"CPU",       "CUDA",       "Meta",
                                                                  "SparseCPU", "SparseCUDA", "SparseMeta"};
  return kNames[static_cast<size_t>(backend)];
}

void throw_missing_kernel(std::string_view op, Backend backend) {
  std::string_view advice;
  if (backend == Backend::SparseCPU || backend == Backend::SparseCUDA) advice = "; call to_dense() first";
  if (backend == Backend::Meta) advice = "; the result depends on values, and meta tensors have none";
  fail("{}: there is no kernel for the {} back end{}", op, backend_name(backend), advice);
}

const std::vector<const KernelTable*>& KernelTable::all() { return tables(); }

void KernelTable::note_filled(Backend backend) {
  if (filled_ == 0) tables().push_back(this);
  filled_ |= bit(backend);
}

}  // namespace ramet
