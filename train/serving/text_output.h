#pragma once

#include <ramet/io/atomic.h>

#include <optional>

namespace ramet::train {

/// As the name of an output.
inline constexpr const char* kStandardOutput = "-";

/// A file that takes its place on `commit`, or standard output. A terminal gets the text in a form that it
/// does not obey.
class TextOutput {
 public:
  explicit TextOutput(const std::filesystem::path& path);

  /// Without this mark at the start of a CSV file, Excel garbles accents. Programs in a pipe do not expect
  /// it.
  void write_byte_order_mark();
  /// Takes whole characters.
  void write(std::string_view text);
  void commit();

 private:
  std::optional<io::AtomicFile> file_;
};

}  // namespace ramet::train
