#include <fcntl.h>
#include <ramet/core/check.h>
#include <ramet/io/checksum.h>
#include <ramet/io/files/mapped_file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <map>
#include <mutex>
#include <optional>

namespace ramet::io {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

/// A file up to this size is hashed, so that `touch` is no change. One more pass over a larger file would
/// delay the start too much.
constexpr size_t kLargestHashed = size_t{1} << 30;
/// A write sets the file's times before its bytes arrive, and some file systems count whole seconds.
constexpr std::chrono::seconds kSettlingTime(2);

/// What every write to a file changes.
struct Stamp {
  int64_t size = -1;
  std::pair<int64_t, int64_t> modified = {};
  std::pair<int64_t, int64_t> status_changed = {};

  bool operator==(const Stamp&) const = default;
};

Stamp stamp_of(const Descriptor& file) {
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) return {};
  return {status.st_size,
          {status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
          {status.st_ctim.tv_sec, status.st_ctim.tv_nsec}};
}

class Mapping {
 public:
  Mapping(const fs::path& path, const Descriptor& file, std::string_view bytes)
      : problem_(path.string() + ": the file was cut or overwritten while it was being read"),
        file_(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0)),
        bytes_(bytes),
        stamp_(stamp_of(file)) {}

  std::string_view bytes() const { return bytes_; }
  bool is_open() const { return file_.valid(); }

  void read_unchanged(const std::function<void()>& read) {
    Stamp stamp = watch();
    // A file that was written again with the same content may have been incomplete during the read.
    while (true) {
      read();
      const Stamp before = std::exchange(stamp, verified_stamp());
      if (stamp == before) return;
    }
  }

  /// Runs in the handler of SIGBUS. The interrupted read goes on over zeros, which `read_unchanged` discards.
  void survive_cut() {
    has_changed_ = true;
    if (is_watched_ && ::mmap(const_cast<char*>(bytes_.data()), bytes_.size(), PROT_READ,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
      return;
    }
    for (const std::string_view text : std::initializer_list<std::string_view>{"error: ", problem_, "\n"}) {
      if (::write(STDERR_FILENO, text.data(), text.size()) < 0) break;
    }
    ::_exit(1);
  }

 private:
  /// Returns the stamp that was last verified.
  Stamp watch() {
    const std::scoped_lock lock(mutex_);
    if (is_watched_.exchange(true) || bytes_.size() > kLargestHashed) return stamp_;
    std::string sum = checksum(bytes_);
    if (has_same_content(stamp_of(file_))) checksum_ = std::move(sum);
    return stamp_;
  }

  bool has_same_content(const Stamp& now) const {
    return now.size == stamp_.size &&
           (checksum_ ? checksum(bytes_) == *checksum_ : now.modified == stamp_.modified);
  }

  Stamp verified_stamp() {
    const std::scoped_lock lock(mutex_);
    const Stamp now = stamp_of(file_);
    if (now != stamp_) settled_at_ = Clock::now() + kSettlingTime;
    if (settled_at_ && !has_changed_) {
      if (Clock::now() >= *settled_at_) settled_at_.reset();
      if (!has_same_content(now)) has_changed_ = true;
    }
    if (has_changed_) throw Error(problem_);
    return stamp_ = now;
  }

  std::string problem_;
  Descriptor file_;
  std::string_view bytes_;
  std::mutex mutex_;
  Stamp stamp_;
  std::optional<std::string> checksum_;
  /// Up to the first read after this time, the content is compared although the stamp is the same.
  std::optional<Clock::time_point> settled_at_;
  std::atomic<bool> is_watched_ = false;
  std::atomic<bool> has_changed_ = false;
};

/// Finds the mapping that holds an address. The handler of SIGBUS may take the mutex, because a fault
/// interrupts only the thread that caused it, and no thread reads a file while it holds the mutex.
class Mappings {
 public:
  static Mappings& all() {
    static auto* mappings = new Mappings();  // Outlives every static tensor.
    return *mappings;
  }

  void add(Mapping& mapping) {
    const std::scoped_lock lock(mutex_);
    by_end_.emplace(mapping.bytes().data() + mapping.bytes().size(), &mapping);
  }

  void remove(const Mapping& mapping) {
    const std::scoped_lock lock(mutex_);
    by_end_.erase(mapping.bytes().data() + mapping.bytes().size());
  }

  Mapping* holding(const void* address) {
    const std::scoped_lock lock(mutex_);
    const auto next = by_end_.upper_bound(address);
    return next == by_end_.end() || by_end_.key_comp()(address, next->second->bytes().data()) ? nullptr
                                                                                              : next->second;
  }

 private:
  Mappings() {
    struct sigaction action = {};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO;
    ::sigaction(SIGBUS, &action, &earlier_action_);
  }

  static void on_bus_error(int /*signal*/, siginfo_t* info, void* /*context*/) {
    const bool is_fault = info->si_code > 0;
    if (Mapping* mapping = is_fault ? all().holding(info->si_addr) : nullptr) return mapping->survive_cut();
    // A fault repeats by itself, and then meets the earlier handler.
    ::sigaction(SIGBUS, &all().earlier_action_, nullptr);
    if (!is_fault) ::raise(SIGBUS);
  }

  std::mutex mutex_;
  std::map<const void*, Mapping*> by_end_;
  struct sigaction earlier_action_ = {};
};

}  // namespace

std::shared_ptr<const void> map_read_only(const fs::path& path, const Descriptor& file, size_t size) {
  void* const start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED && errno == ENODEV) return nullptr;
  if (start == MAP_FAILED) fail_to("map into memory", path);
  const auto mapping =
      std::make_shared<Mapping>(path, file, std::string_view(static_cast<char*>(start), size));
  std::shared_ptr<const void> owner(start, [mapping, size](void* bytes) {
    Mappings::all().remove(*mapping);
    ::munmap(bytes, size);
  });
  if (!mapping->is_open()) fail_to("map into memory", path, EMFILE);
  Mappings::all().add(*mapping);
  return owner;
}

void read_unchanged(const void* address, const std::function<void()>& read) {
  Mapping* const mapping = Mappings::all().holding(address);
  mapping != nullptr ? mapping->read_unchanged(read) : read();
}

void release_pages(std::string_view bytes) {
  const Mapping* const mapping = Mappings::all().holding(bytes.data());
  if (mapping == nullptr) return;
  // A fault also maps the pages before the one that was read, up to a huge page's worth.
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t offset = bytes.data() - mapping->bytes().data();
  const size_t first = (std::max(offset, kHugePage) - kHugePage) / kHugePage * kHugePage;
  const std::string_view pages = mapping->bytes().substr(first, offset - first + bytes.size());
  ::madvise(const_cast<char*>(pages.data()), pages.size(), MADV_DONTNEED);
}

std::string streamed_checksum(std::string_view bytes) {
  constexpr size_t kPiece = size_t{4} << 20;
  Checksum sum;
  for (size_t offset = 0; offset < bytes.size(); offset += kPiece) {
    sum.update(bytes.substr(offset, kPiece));
    release_pages(bytes.substr(offset, kPiece));
  }
  return sum.str();
}

}  // namespace ramet::io
