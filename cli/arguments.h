#pragma once

#include <ramet/cli/command.h>

namespace ramet::cli {

/// `--set`, `--devices` and `--threads`, which every command that builds a model takes.
class Overrides {
 public:
  /// These after a command's own.
  Arguments after(Arguments own);
  /// Sets the number of threads, and returns the changes to the config in the form of `--set`.
  std::vector<std::string> apply() const;

 private:
  std::vector<std::string> assignments_;
  std::optional<std::string> devices_;
  std::optional<int64_t> threads_;
};

Argument config_argument(std::string& path);

}  // namespace ramet::cli
