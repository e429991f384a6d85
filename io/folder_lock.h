#pragma once

#include <filesystem>

namespace ramet::io {

/// Keeps other holders of this lock out of a folder, through the file `.lock` in it. The system releases the
/// lock when the process ends, however it ends. On a file system without locks it does nothing.
class FolderLock {
 public:
  /// Creates the folder if need be. It does not wait: a folder in use is an `InputError` naming the holder.
  explicit FolderLock(const std::filesystem::path& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

  /// False once the folder has been deleted or moved. Its path may then lead to another holder's folder.
  bool is_held() const;

 private:
  std::filesystem::path file_;
  int descriptor_ = -1;
};

}  // namespace ramet::io
