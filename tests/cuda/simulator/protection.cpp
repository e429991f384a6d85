// Keeps the host and other devices out of a device's memory. Protection keys do that for each thread, and
// switch without a system call. Without them, only the page after each allocation is guarded.

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <new>
#include <string_view>

#include "cuda/simulator/control.h"
#include "cuda/simulator/machine.h"

namespace ramet::simulator {
namespace {

struct sigaction earlier_handler;
thread_local bool on_device = false;

/// The access is made again after this returns, and then meets the earlier handler.
void explain_fault(int /*signal*/, siginfo_t* info, void* /*context*/) {
  std::string_view text;
  if (info->si_code == SEGV_PKUERR) {
    text = on_device ? "simulator: a kernel touched another device's memory\n"
                     : "simulator: the host touched device memory\n";
  } else if (on_device) {
    text = "simulator: work on a device touched memory that is not allocated\n";
  }
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
  sigaction(SIGSEGV, &earlier_handler, nullptr);
}

/// One for each device; -1 where there is none to be had.
const std::vector<int>& keys() {
  static const auto* all = [] {
    struct sigaction action = {};
    action.sa_sigaction = explain_fault;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &action, &earlier_handler);
    auto* made = new std::vector<int>(machine().gpus.size());
    for (int& key : *made) key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
    return made;
  }();
  return *all;
}

void set_rights(int reach, unsigned rights) {
  for (int device = 0; device < std::ssize(keys()); ++device) {
    if (keys()[device] >= 0 && (reach == kAllDevices || reach == device)) pkey_set(keys()[device], rights);
  }
}

size_t page_size() { return sysconf(_SC_PAGESIZE); }
size_t whole_pages(size_t bytes) { return (bytes + page_size() - 1) / page_size() * page_size(); }

}  // namespace

bool protects_memory() { return keys().back() >= 0; }

MemoryAccess::MemoryAccess(int reach) {
  set_rights(reach, 0);
  on_device = true;
}

MemoryAccess::~MemoryAccess() {
  on_device = false;
  set_rights(kAllDevices, PKEY_DISABLE_ACCESS);
}

std::byte* map_device_pages(int device, size_t bytes) {
  const size_t usable = whole_pages(bytes);
  void* pages = mmap(nullptr, usable + page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || pkey_mprotect(pages, usable, PROT_READ | PROT_WRITE, keys()[device]) != 0) {
    throw std::bad_alloc();
  }
  return static_cast<std::byte*>(pages) + usable - bytes;
}

void unmap_device_pages(std::byte* first, size_t bytes) {
  munmap(first + bytes - whole_pages(bytes), whole_pages(bytes) + page_size());
}

}  // namespace ramet::simulator
