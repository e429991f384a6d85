#pragma once

#include <ramet/train/config/json.h>

#include <cstdio>
#include <memory>

namespace ramet::train {

/// A file of one JSON object a line, each with a "step".
class MetricsLog {
 public:
  /// Keeps the lines up to `last_step`. Later ones come from steps that will run again, and so does that
  /// step's validation unless it `was_validated`.
  MetricsLog(std::filesystem::path file, int64_t last_step, bool was_validated = true);

  void append(const Json& line);
  /// Puts the lines on the disk, so that no checkpoint outlives them in a crash.
  void sync();

 private:
  struct Closer {
    void operator()(std::FILE* stream) const { std::fclose(stream); }
  };
  void check(bool succeeded) const;

  std::filesystem::path file_;
  std::unique_ptr<std::FILE, Closer> stream_;
};

}  // namespace ramet::train
