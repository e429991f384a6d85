#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ramet::cli {

/// Another process of this very program, which therefore knows the same types. It never outlives this one.
class Child {
 public:
  /// All that it prints is appended to `log`.
  Child(const std::vector<std::string>& arguments, std::filesystem::path log);
  /// Stops it, and waits until it has saved.
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  void ask_to_stop() const;
  /// Nothing while it runs. Then it is empty after a success, or says what went wrong.
  std::optional<std::string> poll();

 private:
  std::string failure(int status) const;

  std::filesystem::path log_;
  size_t log_start_ = 0;
  pid_t pid_ = 0;  ///< 0 once it has ended.
};

}  // namespace ramet::cli
