#pragma once

// Warnings from deep inside the library, such as the loss of a fast path, which no caller could pass on.

#include <string>
#include <string_view>
#include <vector>

namespace ramet {

/// Prints `message` to standard error, unless this process has already warned about `topic`. Any thread may
/// call it. Of several processes, only the first prints.
void warn_once(std::string_view topic, std::string message);

/// While it lives, the warnings of all threads are collected instead of printed, and every topic is new
/// again.
class WarningCollector {
 public:
  WarningCollector();
  ~WarningCollector();
  WarningCollector(const WarningCollector&) = delete;
  WarningCollector& operator=(const WarningCollector&) = delete;

  std::vector<std::string> messages() const;

 private:
  size_t depth_;
};

}  // namespace ramet
