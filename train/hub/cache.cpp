#include <fcntl.h>
#include <ramet/core/check.h>
#include <ramet/io/atomic.h>
#include <ramet/io/files.h>
#include <ramet/io/files/posix.h>
#include <ramet/train/hub/cache.h>
#include <ramet/train/hub/settings.h>
#include <sys/file.h>

#include <random>
#include <thread>

namespace ramet::train::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolderPrefix = "models--";
constexpr std::chrono::milliseconds kLockInterval(50);
/// Tells backup tools to pass over the cache. The Cache Directory Tagging Specification fixes the line.
constexpr std::string_view kCacheTag = "Signature: 8a477f597d28d172789f06886806bc55\n";

bool has_size(const fs::path& path, int64_t size) {
  std::error_code error;
  return std::cmp_equal(fs::file_size(path, error), size) && !error;
}

void write_if_possible(const fs::path& path, std::string_view contents) {
  try {
    io::write_file(path, contents);
  } catch (const Error&) {
    return;
  }
}

/// The `flock` that Python's filelock takes. It ends with the object, or with the process.
class BlobLock {
 public:
  BlobLock(const fs::path& path, const std::function<void()>& on_wait) {
    io::create_folders(path.parent_path());
    // Some versions of filelock remove the file as they let go, and a lock on that one excludes nobody.
    while (!file_ || !io::is_at(file_->get(), path)) {
      file_.emplace(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0664));
      if (!file_->valid()) io::fail_to("lock", path);
      while (::flock(file_->get(), LOCK_EX | LOCK_NB) != 0) {
        if (errno == ENOLCK || errno == ENOSYS || errno == ENOTSUP) return;
        if (errno != EWOULDBLOCK && errno != EINTR) io::fail_to("lock", path);
        on_wait();
        std::this_thread::sleep_for(kLockInterval);
      }
    }
    is_held_ = true;
  }

  /// False on a file system without locks.
  bool is_held() const { return is_held_; }

 private:
  std::optional<io::Descriptor> file_;
  bool is_held_ = false;
};

void move(const fs::path& from, const fs::path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) io::fail_to("write", to);
}

/// Where the file system has no links, the file itself lies in the snapshot.
void link(const fs::path& blob, const fs::path& pointer) {
  io::create_folders(pointer.parent_path());
  ::unlink(pointer.c_str());
  if (::symlink(blob.lexically_relative(pointer.parent_path()).c_str(), pointer.c_str()) == 0) return;
  if (errno == EEXIST) return;  // Without locks, another process may come between.
  if (errno != EPERM && errno != ENOSYS && errno != ENOTSUP) io::fail_to("create the link", pointer);
  move(blob, pointer);
}

}  // namespace

Cache::Cache(const std::string& repository) {
  std::string name = repository;
  if (const size_t slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
  folder_ = cache_folder() / (std::string(kFolderPrefix) + name);
}

std::optional<std::string> Cache::read_ref(const std::string& revision) const {
  const fs::path file = folder_ / "refs" / revision;
  if (std::error_code error; !fs::is_regular_file(file, error)) return std::nullopt;
  const std::string commit = io::read_file(file).substr(0, kSha1Digits);
  return is_hex(commit, kSha1Digits) ? std::optional(commit) : std::nullopt;
}

void Cache::write_ref(const std::string& revision, const std::string& commit) const {
  if (read_ref(revision) != commit) write_if_possible(folder_ / "refs" / revision, commit);
}

std::optional<Listing> Cache::read_listing(const std::string& commit) const {
  try {
    return from_cache_form(Json::load(folder_ / "trees" / (commit + ".json")));
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void Cache::write_listing(const std::string& commit, const Listing& listing) const {
  // huggingface_hub takes a model without this folder for a damaged one.
  std::error_code ignored;
  fs::create_directories(folder_ / "snapshots", ignored);
  write_if_possible(folder_ / "trees" / (commit + ".json"), to_cache_form(listing).pretty());
  if (const fs::path tag = folder_.parent_path() / "CACHEDIR.TAG"; !fs::exists(tag, ignored))
    write_if_possible(tag, kCacheTag);
}

bool Cache::has(const std::string& commit, const std::string& name, const RemoteFile& file) const {
  return has_size(snapshot(commit) / name, file.size);
}

void Cache::add(const std::string& commit, const std::string& name, const RemoteFile& file,
                const std::function<void(const fs::path&)>& download,
                const std::function<void()>& on_wait) const {
  const BlobLock lock(folder_.parent_path() / ".locks" / folder_.filename() / (file.blob_name() + ".lock"),
                      on_wait);
  if (has(commit, name, file)) return;
  const fs::path blob = folder_ / "blobs" / file.blob_name();
  if (!has_size(blob, file.size)) {
    // Without a lock, the name must be this process's own.
    const fs::path partial =
        fmt::format("{}{}.incomplete", blob.string(),
                    lock.is_held() ? "" : fmt::format(".{:08x}", std::random_device()()));
    io::create_folders(blob.parent_path());
    download(partial);
    io::flush_to_disk(partial);
    move(partial, blob);
  }
  link(blob, snapshot(commit) / name);
}

std::optional<Address> address_of_snapshot(const fs::path& folder) {
  const fs::path snapshot = (folder / "").parent_path();
  std::string name = snapshot.parent_path().parent_path().filename().string();
  if (snapshot.parent_path().filename() != "snapshots" || !name.starts_with(kFolderPrefix))
    return std::nullopt;
  name.erase(0, kFolderPrefix.size());
  if (const size_t dashes = name.find("--"); dashes != std::string::npos) name.replace(dashes, 2, "/");
  const Address address{name, snapshot.filename().string()};
  return address.is_pinned() ? std::optional(address) : std::nullopt;
}

}  // namespace ramet::train::hub
