#include "disk_faults.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

namespace {

ramet::testing::DiskFaults* faults = nullptr;

int fail_with(int error) {
  errno = error;
  return -1;
}

mode_t mode_of(int descriptor) {
  struct stat status{};
  ::fstat(descriptor, &status);
  return status.st_mode;
}

}  // namespace

ramet::testing::DiskFaults::DiskFaults() { faults = this; }
ramet::testing::DiskFaults::~DiskFaults() { faults = nullptr; }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved.
extern "C" {

ssize_t write(int descriptor, const void* bytes, size_t size) {
  if (faults != nullptr && descriptor > STDERR_FILENO && S_ISREG(mode_of(descriptor))) {
    if (faults->free_bytes == 0) return fail_with(ENOSPC);
    size = std::min(size, faults->free_bytes);
    faults->free_bytes -= size;
  }
  return ::syscall(SYS_write, descriptor, bytes, size);
}

int fsync(int descriptor) {
  if (faults == nullptr) return 0;  // No test outlives a power cut, and flushing is slow.
  faults->calls.emplace_back(S_ISDIR(mode_of(descriptor)) ? "flush folder" : "flush file");
  return faults->fsync_error == 0 ? 0 : fail_with(faults->fsync_error);
}

int rename(const char* from, const char* to) noexcept {
  if (faults != nullptr) faults->calls.emplace_back("rename");
  return ::renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) noexcept {
  if (faults != nullptr && !faults->can_exchange) return fail_with(EINVAL);
  return static_cast<int>(::syscall(SYS_renameat2, from_folder, from, to_folder, to, flags));
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
