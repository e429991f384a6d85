#pragma once

#include <ramet/core/check.h>

#include <filesystem>
#include <memory>
#include <string_view>

namespace ramet::io {

class Descriptor;

/// How a file's bytes are held. A pipe's are always copied.
enum class Access : uint8_t {
  Read,      ///< A small file is copied, so that no later change to it matters. A large one is `Mapped`.
  Mapped,    ///< Read-only: see mapped_file.h.
  Writable,  ///< Mapped, and a write changes a private copy of the page.
};

/// The bytes of a file.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path, Access access = Access::Read);
  /// Bytes that are in memory already, such as a file's unpacked content. Messages call them `path`.
  InputFile(std::filesystem::path path, std::string_view bytes, std::shared_ptr<const void> owner = {})
      : path_(std::move(path)), bytes_(bytes), owner_(std::move(owner)) {}

  const std::filesystem::path& path() const { return path_; }
  std::string_view bytes() const { return bytes_; }
  /// Keeps `bytes` alive.
  const std::shared_ptr<const void>& owner() const { return owner_; }

  /// Throws an `InputError` that starts with the path.
  template <class... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) const {
    fail<InputError>("{}: {}", path_.string(), fmt::format(format, std::forward<Args>(args)...));
  }
  /// Rejects the file for not being `expected`, and says what it is instead if `start` gives that away.
  [[noreturn]] void reject_format(std::string_view expected, std::string_view start) const;
  /// Rejects the file unless the `present` bytes of `what` are just the `needed` ones.
  void expect_size(std::string_view what, uint64_t needed, uint64_t present) const;

 private:
  void read_to_end(const Descriptor& file, size_t expected_size);

  std::filesystem::path path_;
  std::string_view bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace ramet::io
