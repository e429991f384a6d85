#include <fcntl.h>
#include <ramet/core/check.h>
#include <ramet/io/files/posix.h>
#include <ramet/io/net/net.h>
#include <ramet/train/hub/client.h>
#include <ramet/train/hub/download.h>

#include <thread>

namespace ramet::train::hub {
namespace {

namespace fs = std::filesystem;

/// In a row, and with nothing gained.
constexpr int kMostFailures = 4;
constexpr std::chrono::milliseconds kFirstPause(250);
constexpr size_t kHashedPiece = size_t{1} << 20;

class Download {
 public:
  Download(const RemoteFile& file, const fs::path& path, const std::function<void(int64_t)>& on_progress)
      : file_(file),
        path_(path),
        descriptor_(::open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666)),
        on_progress_(on_progress) {
    if (!descriptor_.valid()) io::fail_to("write", path_);
    size_ = ::lseek(descriptor_.get(), 0, SEEK_END);
    if (size_ > file_.size) cut_to(0);
  }

  int64_t size() const { return size_; }

  void cut_to(int64_t size) {
    if (::ftruncate(descriptor_.get(), size) != 0) io::fail_to("write", path_);
    size_ = size;
  }

  void complete(const Address& pinned, const std::string& name) {
    int64_t furthest = size_;
    for (int failures = 0; size_ < file_.size;) {
      try {
        ask_file(pinned, name, size_, std::bind_front(&Download::take, this), [&] { on_progress_(size_); });
        if (size_ < file_.size) throw Unreachable("the server ended it early");
      } catch (const Unreachable& error) {
        failures = size_ > furthest ? 0 : failures + 1;
        furthest = std::max(furthest, size_);
        if (failures == kMostFailures && size_ == 0) throw;
        if (failures == kMostFailures) {
          fail<Unreachable>("{}; {} of {} bytes have come, and the same command goes on from there",
                            error.what(), size_, file_.size);
        }
        if (failures > 0) std::this_thread::sleep_for(kFirstPause * (1 << (failures - 1)));
      }
    }
  }

  /// It reads the file back, so the check also covers what an earlier process wrote.
  bool has_its_hash() const {
    const bool is_lfs = !file_.lfs_sha256.empty();
    std::string piece = is_lfs ? "" : fmt::format("blob {}", size_) + '\0';
    bool owes_header = !is_lfs;
    int64_t offset = 0;
    const auto next_piece = [&]() -> std::string_view {
      if (std::exchange(owes_header, false)) return piece;
      on_progress_(size_);
      piece.resize(kHashedPiece);
      const ssize_t count =
          io::uninterrupted([&] { return ::pread(descriptor_.get(), piece.data(), piece.size(), offset); });
      if (count < 0) io::fail_to("read", path_);
      offset += count;
      return {piece.data(), static_cast<size_t>(count)};
    };
    return io::net().hash(is_lfs ? io::HashFunction::Sha256 : io::HashFunction::Sha1, next_piece) ==
           file_.blob_name();
  }

 private:
  void take(int64_t offset, std::string_view bytes) {
    if (offset < 0 || offset > size_ || std::ssize(bytes) > file_.size - offset) {
      cut_to(0);
      fail<InputError>("the server sent other bytes than the {} that the hub lists", file_.size);
    }
    if (offset < size_) cut_to(offset);
    io::write_all(descriptor_, bytes, path_);
    size_ += std::ssize(bytes);
  }

  const RemoteFile& file_;
  const fs::path& path_;
  io::Descriptor descriptor_;
  const std::function<void(int64_t)>& on_progress_;
  int64_t size_ = 0;
};

void check_room(const fs::path& partial, int64_t bytes) {
  std::error_code error;
  const fs::space_info space = fs::space(partial, error);
  // Some network file systems report no size at all.
  if (error || space.capacity == 0 || std::cmp_greater_equal(space.available, bytes)) return;
  fail<InputError>("it needs {} MB more, and {} has {} MB free; HF_HOME can name a folder on another disk",
                   bytes >> 20, partial.parent_path().string(), space.available >> 20);
}

}  // namespace

void download(const Address& pinned, const std::string& name, const RemoteFile& file, const fs::path& partial,
              const std::function<void(int64_t)>& on_progress) {
  Download download(file, partial, on_progress);
  check_room(partial, file.size - download.size());
  // The fault may lie in an earlier start, or in one transfer.
  for (int attempt = 0; attempt < 2; ++attempt) {
    download.complete(pinned, name);
    if (download.has_its_hash()) return;
    download.cut_to(0);
  }
  ::unlink(partial.c_str());
  fail<InputError>(
      "twice it came without the hash that the hub lists; a proxy or a mirror may be changing it");
}

}  // namespace ramet::train::hub
