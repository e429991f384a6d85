#include <fcntl.h>
#include <ramet/core/check.h>
#include <ramet/io/files/posix.h>
#include <ramet/io/folder_lock.h>
#include <sys/file.h>

#include <array>

namespace ramet::io {

namespace {

/// Only for the next comer's message, so a failure does not matter.
bool write_holder(int descriptor) {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  const std::string holder = fmt::format("process {} on {}", ::getpid(), host.data());
  return ::ftruncate(descriptor, 0) == 0 && ::write(descriptor, holder.data(), holder.size()) > 0;
}

std::string read_holder(int descriptor) {
  std::array<char, 512> holder{};
  return ::read(descriptor, holder.data(), holder.size() - 1) > 0 ? holder.data() : "another process";
}

}  // namespace

FolderLock::FolderLock(const std::filesystem::path& folder) : file_(folder / ".lock") {
  create_folders(folder);
  while (descriptor_ < 0) {
    Descriptor file(::open(file_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
    if (!file.valid()) fail_to("lock", folder);
    if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno == EWOULDBLOCK) {
        fail<InputError>("{}: the folder is in use by {}", folder.string(), read_holder(file.get()));
      }
      if (errno != ENOLCK && errno != ENOSYS && errno != ENOTSUP) fail_to("lock", folder);
    }
    // The last holder removes the file, perhaps after it was opened here. A lock on that one excludes nobody.
    if (is_at(file.get(), file_)) descriptor_ = file.release();
  }
  write_holder(descriptor_);
}

bool FolderLock::is_held() const { return is_at(descriptor_, file_); }

FolderLock::~FolderLock() {
  if (is_held()) ::unlink(file_.c_str());
  ::close(descriptor_);
}

}  // namespace ramet::io
