// The meta back end: tensors are made and counted as on any device, and have no memory.

#include <ramet/core/check.h>
#include <ramet/core/kernels/factories.h>
#include <ramet/core/runtime/allocator.h>
#include <ramet/core/runtime/assumed_sizes.h>
#include <ramet/core/runtime/meta.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/core/tensor_making.h>

namespace ramet {
namespace {

constinit thread_local Device stood_in_for = kMeta;
constinit thread_local AssumedSizesGuard* current_assumptions = nullptr;

class MetaAllocator final : public Allocator {
 public:
  MetaAllocator() : Allocator(kMeta) {}

 private:
  std::optional<void*> system_allocate(int64_t /*bytes*/) override { return nullptr; }
  void system_free(void* /*block*/, int64_t /*bytes*/) override {}
};

Allocator& meta_allocator(Device /*device*/) {
  static auto* allocator = new MetaAllocator();  // Outlives every static tensor.
  return *allocator;
}

RAMET_REGISTER_KERNEL(allocator, Meta, meta_allocator);
RAMET_REGISTER_KERNEL(empty, Meta, allocate_dense);
RAMET_REGISTER_KERNEL(empty, SparseMeta, allocate_sparse);

}  // namespace

MetaStandInGuard::MetaStandInGuard(Device device) : ScopedValue(stood_in_for, device) {}

Device planned_device(Device device) { return device.is_meta() ? stood_in_for : device; }

AssumedSizesGuard::AssumedSizesGuard() : current_(current_assumptions, this) {}

AssumedSizesGuard::~AssumedSizesGuard() {
  if (std::uncaught_exceptions() > exceptions_before_) warn();
}

bool AssumedSizesGuard::allows(std::string_view op, std::string_view as_if) {
  if (current_assumptions == nullptr) return false;
  current_assumptions->warning_ = fmt::format(
      "the size of the result of {} depends on values, so shapes and memory are planned as if {}", op, as_if);
  return true;
}

void AssumedSizesGuard::warn() const {
  if (!warning_.empty()) warn_once("assumed_sizes", warning_);
}

}  // namespace ramet
