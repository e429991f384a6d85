// The CPU as a device: its memory and its description.

#include <hwy/targets.h>
#include <ramet/core/check.h>
#include <ramet/core/cpu/runtime/onednn.h>
#include <ramet/core/kernels/factories.h>
#include <ramet/core/runtime/allocator.h>
#include <ramet/core/tensor_making.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <fstream>

namespace ramet::cpu {
namespace {

class HostAllocator final : public Allocator {
 public:
  using Allocator::Allocator;

 private:
  static constexpr int64_t kHugePage = int64_t{2} << 20;

  std::optional<void*> system_allocate(int64_t bytes) override {
    void* block = bytes < kHugePage ? std::aligned_alloc(kAlignment, bytes) : map_huge_pages(bytes);
    return block != nullptr ? std::optional(block) : std::nullopt;
  }

  void system_free(void* block, int64_t bytes) override {
    if (bytes >= kHugePage) return static_cast<void>(munmap(block, bytes));
    drop_whole_pages(block, bytes);
    std::free(block);
  }

  /// The C library would keep them resident, though the tensors that follow may be too large to reuse them.
  static void drop_whole_pages(void* block, size_t bytes) {
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    if (std::align(page, page, block, bytes) != nullptr) madvise(block, bytes / page * page, MADV_DONTNEED);
  }

  /// Large tensors are streamed through, and small pages would cost a TLB miss every 4 KiB. The C library
  /// would keep the padding that aligns each block, which a limit on data counts, and might keep a freed
  /// block too.
  static void* map_huge_pages(size_t bytes) {
    size_t room = bytes + kHugePage;
    void* const start = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return nullptr;
    void* block = start;
    std::align(kHugePage, bytes, block, room);
    if (block != start) munmap(start, bytes + kHugePage - room);
    munmap(static_cast<char*>(block) + bytes, room - bytes);
    madvise(block, bytes, MADV_HUGEPAGE);
    return block;
  }
};

Allocator& host_allocator(Device device) {
  // Allocators are never destroyed, since a static tensor may outlive any other static object.
  static constinit std::array<std::atomic<Allocator*>, Device::kMaxIndex + 1> allocators{};
  std::atomic<Allocator*>& slot = allocators[device.index()];
  Allocator* existing = slot.load(std::memory_order_acquire);
  if (existing != nullptr) return *existing;
  RAMET_CHECK(
      (hwy::SupportedTargets() & HWY_TARGETS) != 0,
      "this build has kernels only for the processor that `make demo` ran on; run `make` for all others");
  auto made = std::make_unique<HostAllocator>(device);
  return slot.compare_exchange_strong(existing, made.get()) ? *made.release() : *existing;
}

/// Holds our own kernels to the limit that oneDNN reads, so that one variable tests a lesser processor.
bool limit_instruction_sets() {
  const char* variable = std::getenv("ONEDNN_MAX_CPU_ISA");
  const std::string_view limit = variable != nullptr ? variable : "";
  if (limit.starts_with("AVX2")) hwy::DisableTargets(HWY_AVX2 - 1);  // Better targets have lower bits.
  if (limit == "AVX" || limit == "SSE41") hwy::DisableTargets(2 * HWY_AVX2 - 1);
  return !limit.empty();
}

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

kernels::DeviceInfo device_info(Device /*device*/) {
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  std::string name = processor_name();
  if ((targets & HWY_AVX2) != 0) name += (targets & HWY_AVX3) != 0 ? " (AVX-512)" : " (AVX2)";
  return {name, has_native_bfloat16()};
}

[[maybe_unused]] const bool limited = limit_instruction_sets();

RAMET_REGISTER_KERNEL(allocator, CPU, host_allocator);
RAMET_REGISTER_KERNEL(device_info, CPU, device_info);
RAMET_REGISTER_KERNEL(empty, CPU, allocate_dense);
RAMET_REGISTER_KERNEL(empty, SparseCPU, allocate_sparse);

}  // namespace
}  // namespace ramet::cpu
