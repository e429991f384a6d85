#pragma once

// Writes that survive a crash or a full disk: readers find the old content or all of the new, never a part.
// Each is made under a hidden name beside its target, flushed to the disk and then renamed. Missing parent
// folders are created. A failure gives the path and the reason: as an `InputError` where the path itself is
// at fault (no permission, not a folder), else as an `Error`.

#include <filesystem>
#include <string_view>

namespace ramet::io {

/// A file that takes its place on `commit`, and leaves no trace without it. If `path` is a link, the file
/// that it points to is replaced. A device or a pipe cannot be replaced, so it is written directly.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::string_view bytes);
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path staging_;
  int descriptor_ = -1;
};

/// A folder that takes its place on `commit`, replacing any folder there, and leaves no trace without it.
class AtomicFolder {
 public:
  explicit AtomicFolder(const std::filesystem::path& path);
  ~AtomicFolder();
  AtomicFolder(const AtomicFolder&) = delete;
  AtomicFolder& operator=(const AtomicFolder&) = delete;

  /// Where to put the contents until `commit`.
  const std::filesystem::path& staging() const { return staging_; }
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path staging_;
};

/// Creates or replaces a file.
void write_file(const std::filesystem::path& path, std::string_view contents);

/// Creates or replaces the symbolic link `link`. A relative `target` is relative to the link's folder.
void write_symlink(const std::filesystem::path& link, const std::filesystem::path& target);

/// Removes a folder, if it exists, without it ever being seen half empty.
void remove_folder(const std::filesystem::path& path);

/// Removes what killed writers left directly in `folder`. No writer may be at work there: see `FolderLock`.
void remove_unfinished_writes(const std::filesystem::path& folder);

}  // namespace ramet::io
