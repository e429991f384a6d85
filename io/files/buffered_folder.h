#pragma once

#include <ramet/io/atomic.h>
#include <ramet/io/files/posix.h>

#include <functional>
#include <map>

namespace ramet::io {

/// An `AtomicFolder` whose files wait in the system's buffers until `commit`. Filling it takes about as long
/// as a copy in memory, and another thread can then wait for the disk.
class BufferedFolder {
 public:
  using Append = std::function<void(std::string_view bytes)>;

  explicit BufferedFolder(const std::filesystem::path& path) : path_(path), folder_(path) {}

  const std::filesystem::path& path() const { return path_; }
  /// Adds the file `name` with the bytes that `write` appends, and returns their checksum.
  std::string add_file(const std::string& name, const std::function<void(const Append&)>& write);
  void commit();

 private:
  std::filesystem::path path_;
  AtomicFolder folder_;
  /// They stay open, because closing a file on NFS waits for the server.
  std::map<std::string, Descriptor> files_;
};

}  // namespace ramet::io
