#pragma once

#include <ramet/io/files/posix.h>

#include <span>
#include <string>

namespace ramet::io {

/// Writes scalars to an event file for TensorBoard.
class EventLog {
 public:
  struct Scalar {
    std::string tag;
    float value = 0;
  };

  /// Starts a new file in `folder`, and cuts its earlier ones off after `last_step`, since later steps will
  /// run again. Other programs' event files stay as they are.
  EventLog(const std::filesystem::path& folder, int64_t last_step);

  void append(int64_t step, std::span<const Scalar> scalars);
  /// Puts the events on the disk. It may run while another thread appends.
  void sync() const;

 private:
  void write_record(std::string_view event);

  std::filesystem::path path_;
  Descriptor file_;
};

}  // namespace ramet::io
