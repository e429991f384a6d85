#include <fcntl.h>
#include <ramet/core/check.h>
#include <ramet/io/files/posix.h>
#include <sys/stat.h>

#include <system_error>

namespace ramet::io {

namespace fs = std::filesystem;

void fail_to(std::string_view action, const fs::path& path, int error) {
  const std::string message =
      fmt::format("{}: cannot {}: {}", path.string(), action, std::generic_category().message(error));
  switch (error) {
    case EACCES:
    case EEXIST:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOENT:
    case ENOTDIR:
    case EPERM:
    case EROFS: throw InputError(message);
    default: throw Error(message);
  }
}

void write_all(const Descriptor& file, std::string_view bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t count = uninterrupted([&] { return ::write(file.get(), bytes.data(), bytes.size()); });
    if (count < 0) fail_to("write", path);
    bytes.remove_prefix(count);
  }
}

void create_folders(const fs::path& folder) {
  std::error_code error;
  if (fs::is_directory(folder, error)) return;
  const fs::path parent = folder_of(folder);
  if (parent != folder) create_folders(parent);
  if (::mkdir(folder.c_str(), 0777) != 0) {
    const int reason = errno;
    if (fs::is_directory(folder, error)) return;
    fail_to("create the folder", folder, reason == EEXIST ? ENOTDIR : reason);
  }
  flush_to_disk(parent);
}

void flush_to_disk(const fs::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.valid() && uninterrupted([&] { return ::fsync(file.get()); }) == 0) return;
  // Some file systems cannot flush folders, and a folder may be writable without being readable.
  if (errno != EINVAL && errno != ENOTSUP && errno != EACCES) fail_to("flush to disk", path);
}

bool is_at(int descriptor, const fs::path& path) {
  struct stat opened{};
  struct stat named{};
  return ::fstat(descriptor, &opened) == 0 && ::stat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

fs::path folder_of(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

}  // namespace ramet::io
