// An entry is its content followed by the checksum of that.

#include <ramet/io/atomic.h>
#include <ramet/io/checksum.h>
#include <ramet/io/files/cache.h>
#include <ramet/io/files/environment.h>
#include <ramet/io/files/input_file.h>
#include <ramet/io/files/mapped_file.h>
#include <ramet/io/files/posix.h>
#include <ramet/io/files/unfinished.h>

#include <cstdlib>
#include <optional>

namespace ramet::io {

namespace {

namespace fs = std::filesystem;

constexpr size_t kChecksumSize = 16;

/// Empty for a user without a home.
fs::path cache_folder() {
  if (fs::path own = first_variable({"RAMET_CACHE"}); !own.empty()) return own;
  if (const fs::path caches = first_variable({"XDG_CACHE_HOME"}); !caches.empty()) return caches / "ramet";
  const fs::path home = first_variable({"HOME"});
  return home.empty() ? home : home / ".cache" / "ramet";
}

bool make_writable(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  return !error && ::access(folder.c_str(), W_OK) == 0;
}

class TemporaryFolder {
 public:
  TemporaryFolder() : name_((fs::temp_directory_path() / "ramet-XXXXXX").string()) {
    if (::mkdtemp(name_.data()) == nullptr) fail_to("create the folder", name_);
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(name_, ignored);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  fs::path path() const { return name_; }

 private:
  std::string name_;
};

std::optional<CacheEntry> open_intact(const fs::path& path) {
  if (::access(path.c_str(), R_OK) != 0) return std::nullopt;
  const InputFile file(path, Access::Mapped);
  if (file.bytes().size() < kChecksumSize) return std::nullopt;
  const std::string_view content = file.bytes().substr(0, file.bytes().size() - kChecksumSize);
  CacheEntry entry{content, checksum(content), file.owner()};
  return file.bytes().ends_with(entry.checksum) ? std::optional(entry) : std::nullopt;
}

CacheEntry write_entry(const fs::path& path, const std::function<void(const Append&)>& make) {
  remove_abandoned_writes(path);
  AtomicFile file(path);
  Checksum sum;
  make([&](std::string_view bytes) {
    sum.update(bytes);
    file.write(bytes);
  });
  file.write(sum.str());
  file.commit();
  const std::optional<CacheEntry> entry = open_intact(path);
  RAMET_CHECK(entry, "{}: the file does not read back as it was written", path.string());
  return *entry;
}

}  // namespace

CacheEntry cached(const std::string& name, const std::function<void(const Append&)>& make) {
  if (const fs::path folder = cache_folder(); !folder.empty()) {
    if (const std::optional<CacheEntry> entry = open_intact(folder / name)) return *entry;
    if (make_writable(folder)) return write_entry(folder / name, make);
  }
  return write_entry(TemporaryFolder().path() / name, make);  // The mapping outlives the file's name.
}

CacheEntry spooled(const std::function<void(const Append&)>& make) {
  constexpr size_t kMostHeld = size_t{4} << 20;
  const auto held = std::make_shared<std::string>();
  std::string name;
  std::optional<Descriptor> file;
  size_t size = 0;
  Checksum sum;
  make([&](std::string_view bytes) {
    sum.update(bytes);
    size += bytes.size();
    held->append(bytes);
    if (held->size() < kMostHeld) return;
    if (!file) {
      // The folder for temporary files is often in memory.
      const fs::path folder = cache_folder();
      name =
          ((!folder.empty() && make_writable(folder) ? folder : fs::temp_directory_path()) / "spool-XXXXXX")
              .string();
      if (!file.emplace(::mkstemp(name.data())).valid()) fail_to("create", name);
      ::unlink(name.c_str());
    }
    write_all(*file, *held, name);
    held->clear();
  });
  if (!file) return {*held, sum.str(), held};
  write_all(*file, *held, name);
  const std::shared_ptr<const void> mapping = map_read_only(name, *file, size);
  if (!mapping) fail_to("map", name);
  return {{static_cast<const char*>(mapping.get()), size}, sum.str(), mapping};
}

}  // namespace ramet::io
