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

Argument text_argument(std::vector<std::string>& columns);
/// Adds the assignment of `data.KEY`, if there are `columns`.
void assign_columns(std::string_view key, const std::vector<std::string>& columns,
                    std::vector<std::string>& assignments);

}  // namespace ramet::cli
