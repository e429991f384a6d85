#include <fcntl.h>
#include <ramet/core/check.h>
#include <ramet/io/atomic.h>
#include <ramet/io/files/posix.h>
#include <ramet/io/files/unfinished.h>
#include <sys/stat.h>

#include <cstdio>
#include <vector>

namespace ramet::io {

namespace {

namespace fs = std::filesystem;

/// The place that writing to `path` reaches, whether or not something is there yet.
fs::path follow_links(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = path.parent_path() / target;
  }
  fail_to("write", path, ELOOP);
}

fs::path without_trailing_slash(const fs::path& path) {
  return path.has_filename() ? path : path.parent_path();
}

void discard(const fs::path& path) {
  std::error_code ignored;
  if (path.empty()) return;
  fs::remove_all(path, ignored);
  end_write(path);
}

void remove_tree(const fs::path& path) {
  std::error_code error;
  fs::remove_all(path, error);
  // On NFS, a file that a reader has open stays until it is closed, and so do the folders around it.
  const bool is_in_use =
      error == std::errc::device_or_resource_busy || error == std::errc::directory_not_empty;
  if (error && !is_in_use) fail_to("remove", path, error.value());
}

std::vector<fs::path> list_folder(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> entries;
  for (fs::directory_iterator entry(folder, error); entry != fs::end(entry); entry.increment(error)) {
    entries.push_back(entry->path());
  }
  if (error) fail_to("list", folder, error.value());
  return entries;
}

void flush_tree(const fs::path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::symlink_status(path, ignored);
  if (fs::is_directory(status)) {
    for (const fs::path& entry : list_folder(path)) flush_tree(entry);
  }
  if (fs::is_directory(status) || fs::is_regular_file(status)) flush_to_disk(path);
}

/// Puts the folder `fresh` at `path`, where another stands. Returns where the old one is then.
fs::path swap_in(const fs::path& fresh, const fs::path& path) {
  if (::renameat2(AT_FDCWD, fresh.c_str(), AT_FDCWD, path.c_str(), RENAME_EXCHANGE) == 0) return fresh;
  if (errno != EINVAL && errno != ENOSYS) fail_to("replace", path);
  // NFS needs two steps. A crash between them leaves the old folder under a name that is never swept away.
  fs::path old = hidden_sibling(path, ".replaced");
  if (::rename(path.c_str(), old.c_str()) != 0) fail_to("replace", path);
  if (::rename(fresh.c_str(), path.c_str()) != 0) {
    const int reason = errno;
    ::rename(old.c_str(), path.c_str());
    fail_to("replace", path, reason);
  }
  return old;
}

}  // namespace

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
  if (!path_.has_filename()) fail_to("write", path_, path_.empty() ? ENOENT : EISDIR);
  struct stat existing{};
  const bool exists = ::stat(path_.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    descriptor_ = uninterrupted([&] { return ::open(path_.c_str(), O_WRONLY | O_CLOEXEC); });
    if (descriptor_ < 0) fail_to("write", path_);
  } else {
    target_ = follow_links(path_);
    staging_ = hidden_sibling(target_);
    begin_write(staging_, [&] {
      create_folders(folder_of(target_));
      descriptor_ = ::open(staging_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
      if (descriptor_ < 0) fail_to("write", path_);
    });
    if (exists) ::fchmod(descriptor_, existing.st_mode & 0777);
  }
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  discard(staging_);
}

void AtomicFile::write(std::string_view bytes) {
  RAMET_CHECK(descriptor_ >= 0, "{}: cannot write after a commit or a failure", path_.string());
  // A failure closes the file, so that a part of it can never be committed.
  Descriptor file(std::exchange(descriptor_, -1));
  write_all(file, bytes, path_);
  descriptor_ = file.release();
}

void AtomicFile::commit() {
  RAMET_CHECK(descriptor_ >= 0, "{}: cannot commit after a commit or a failure", path_.string());
  Descriptor file(std::exchange(descriptor_, -1));
  if (staging_.empty()) return;
  if (uninterrupted([&] { return ::fsync(file.get()); }) != 0 || ::close(file.release()) != 0 ||
      ::rename(staging_.c_str(), target_.c_str()) != 0) {
    fail_to("write", path_);
  }
  end_write(std::exchange(staging_, {}));
  flush_to_disk(folder_of(target_));
}

AtomicFolder::AtomicFolder(const fs::path& path)
    : path_(without_trailing_slash(follow_links(without_trailing_slash(path)))),
      staging_(hidden_sibling(path_)) {
  begin_write(staging_, [&] {
    create_folders(folder_of(path_));
    if (::mkdir(staging_.c_str(), 0777) != 0) fail_to("create the folder", path_);
  });
}

AtomicFolder::~AtomicFolder() { discard(staging_); }

void AtomicFolder::commit() {
  RAMET_CHECK(!staging_.empty(), "{}: cannot commit twice", path_.string());
  flush_tree(staging_);
  fs::path old;
  if (::rename(staging_.c_str(), path_.c_str()) != 0) {
    if (errno != ENOTEMPTY && errno != EEXIST) fail_to("create the folder", path_);
    old = swap_in(staging_, path_);
  }
  end_write(std::exchange(staging_, {}));
  flush_to_disk(folder_of(path_));
  discard(old);
}

void write_file(const fs::path& path, std::string_view contents) {
  AtomicFile file(path);
  file.write(contents);
  file.commit();
}

void write_symlink(const fs::path& link, const fs::path& target) {
  create_folders(folder_of(link));
  const fs::path staging = hidden_sibling(link);
  if (::symlink(target.c_str(), staging.c_str()) != 0) fail_to("create the link", link);
  if (::rename(staging.c_str(), link.c_str()) != 0) {
    const int reason = errno;
    discard(staging);
    fail_to("create the link", link, reason);
  }
  flush_to_disk(folder_of(link));
}

void remove_folder(const fs::path& path) {
  const fs::path folder = without_trailing_slash(path);
  const fs::path hidden = hidden_sibling(folder);
  if (::rename(folder.c_str(), hidden.c_str()) != 0) {
    if (errno == ENOENT) return;
    fail_to("remove", folder);
  }
  flush_to_disk(folder_of(folder));
  remove_tree(hidden);
}

void remove_unfinished_writes(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::is_directory(folder, ignored)) return;
  for (const fs::path& entry : list_folder(folder)) {
    if (is_unfinished(entry)) remove_tree(entry);
  }
}

}  // namespace ramet::io
