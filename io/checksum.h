#pragma once

// Checksums detect damage and change, not forgery. Each is XXH3's 64 bits as 16 hexadecimal digits, which is
// what `xxhsum -H3` prints.

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace ramet::io {

/// The checksum of bytes that arrive in pieces.
class Checksum {
 public:
  Checksum();
  ~Checksum();
  Checksum(const Checksum&) = delete;
  Checksum& operator=(const Checksum&) = delete;

  void update(std::string_view bytes);
  std::string str() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

std::string checksum(std::string_view bytes);
/// The checksum as a number, which is much quicker to get for a few bytes.
uint64_t hash(std::span<const std::byte> bytes);
std::string file_checksum(const std::filesystem::path& path);

}  // namespace ramet::io
