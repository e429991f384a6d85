// A writer holds a lock on what it writes, which the system releases however the writer ends.

#include <fcntl.h>
#include <fmt/format.h>
#include <ramet/io/files/posix.h>
#include <ramet/io/files/unfinished.h>
#include <sys/file.h>

#include <map>
#include <mutex>
#include <random>

namespace ramet::io {
namespace {

namespace fs = std::filesystem;

struct Writes {
  std::mutex mutex;
  std::map<fs::path, Descriptor> locks;
};

Writes& writes() {
  static auto* all = new Writes();  // A signal may arrive while static objects are destroyed.
  return *all;
}

std::string hidden_prefix(const fs::path& path) {
  constexpr size_t kLongestStem = 200;  // Names have at most 255 bytes.
  return '.' + path.filename().string().substr(0, kLongestStem) + '.';
}

int open_to_lock(const fs::path& path) {
  // NFS locks only files that are open for writing, which a folder cannot be.
  const int file = ::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW);
  return file >= 0 ? file : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
}

}  // namespace

fs::path hidden_sibling(const fs::path& path, std::string_view suffix) {
  return path.parent_path() / fmt::format("{}{:08x}{}", hidden_prefix(path), std::random_device()(), suffix);
}

bool is_unfinished(const fs::path& path) {
  return path.filename().string().starts_with('.') && path.extension() == ".unfinished";
}

void begin_write(const fs::path& staging, const std::function<void()>& create) {
  const std::scoped_lock lock(writes().mutex);
  create();
  // Where locks fail here, they also fail in `remove_abandoned_writes`, which then removes nothing.
  ::flock(writes().locks.try_emplace(staging, open_to_lock(staging)).first->second.get(), LOCK_EX | LOCK_NB);
}

void end_write(const fs::path& staging) {
  const std::scoped_lock lock(writes().mutex);
  writes().locks.erase(staging);
}

void discard_writes_at_exit() {
  writes().mutex.lock();
  std::error_code ignored;
  for (const auto& [staging, lock] : writes().locks) {
    // Its writer still runs, and must not commit a folder that is half removed.
    const fs::path aside = fs::path(staging).concat(".unfinished");
    fs::rename(staging, aside, ignored);
    fs::remove_all(aside, ignored);
  }
}

void remove_abandoned_writes(const fs::path& path) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(path.has_filename() ? path : path.parent_path(), error);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_of(target), error)) {
    if (!is_unfinished(entry) || !entry.path().filename().string().starts_with(hidden_prefix(target)))
      continue;
    const Descriptor lock(open_to_lock(entry));
    if (::flock(lock.get(), LOCK_EX | LOCK_NB) == 0) fs::remove_all(entry, error);
  }
}

}  // namespace ramet::io
