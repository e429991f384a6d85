#pragma once

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string_view>
#include <utility>

namespace ramet::io {

/// Closes a file descriptor at the end of the scope.
class Descriptor {
 public:
  explicit Descriptor(int value) : value_(value) {}
  ~Descriptor() {
    if (valid()) ::close(value_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  bool valid() const { return value_ >= 0; }
  int get() const { return value_; }
  int release() { return std::exchange(value_, -1); }

 private:
  int value_;
};

/// Repeats a system call for as long as signals interrupt it.
template <class Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

/// Throws "<path>: cannot <action>: <reason>", as an `InputError` if another path would have worked.
[[noreturn]] void fail_to(std::string_view action, const std::filesystem::path& path, int error = errno);

/// Writes all of `bytes` to `file`, which an error calls `path`.
void write_all(const Descriptor& file, std::string_view bytes, const std::filesystem::path& path);

/// Creates `folder` and its missing parents, durably.
void create_folders(const std::filesystem::path& folder);

/// Flushes a file's content, or a folder's list of names, to the disk.
void flush_to_disk(const std::filesystem::path& path);

/// Whether `path` still names the open file.
bool is_at(int descriptor, const std::filesystem::path& path);

/// The folder that holds `path`: "." for a bare name.
std::filesystem::path folder_of(const std::filesystem::path& path);

}  // namespace ramet::io
