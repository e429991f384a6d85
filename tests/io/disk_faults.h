#pragma once

// This test program defines `write`, `fsync`, `rename` and `renameat2` itself, so the library calls these.

#include <string>
#include <vector>

namespace ramet::testing {

/// Changes how the disk behaves for as long as it lives, and notes what is asked of it.
class DiskFaults {
 public:
  DiskFaults();
  ~DiskFaults();
  DiskFaults(const DiskFaults&) = delete;
  DiskFaults& operator=(const DiskFaults&) = delete;

  /// Writes are cut short at this many bytes in all, and then fail with ENOSPC.
  size_t free_bytes = std::string::npos;
  int fsync_error = 0;
  bool can_exchange = true;
  /// "flush file", "flush folder" and "rename", in order.
  std::vector<std::string> calls;
};

}  // namespace ramet::testing
