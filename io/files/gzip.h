#pragma once

#include <ramet/io/files/input_file.h>
#include <zlib.h>

#include <span>

namespace ramet::io {

inline bool is_gzip(std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); }

/// Unpacks a gzip file piece by piece. Data that is corrupt, cut off or a bomb rejects the file.
class GzipReader {
 public:
  explicit GzipReader(const InputFile& file);
  ~GzipReader();
  GzipReader(const GzipReader&) = delete;
  GzipReader& operator=(const GzipReader&) = delete;

  /// Fills `out`, unless the data ends first, and returns the count. Reaching the end verifies the checksum.
  size_t read(std::span<char> out);
  /// What is left of the file, such as padding at the end.
  std::string_view unread() const { return unread_; }
  /// No file of this size unpacks to more.
  uint64_t largest_content() const;

 private:
  const InputFile& file_;
  std::string_view unread_;
  z_stream stream_{};
  uint64_t unpacked_ = 0;
  bool ended_ = false;
};

}  // namespace ramet::io
