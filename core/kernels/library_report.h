#pragma once

#include <ramet/core/kernels/dispatch.h>

#include <string>

namespace ramet::kernels {

struct LibraryVersion {
  std::string name;
  std::string version;  // Empty if it is not there.
};

/// A fast path, and whether a device and its libraries allow it.
struct FastPath {
  std::string name;
  bool available;
  std::string detail = {};  // Its limits, or why it is not available.
};

struct LibraryReport {
  std::vector<LibraryVersion> libraries;
  std::vector<FastPath> fast_paths = {};
};

inline constinit Kernel<LibraryReport(Device device)> library_report{"library_report"};

}  // namespace ramet::kernels
