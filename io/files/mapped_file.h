#pragma once

// Files that are mapped read-only. Such a mapping does not count towards `ulimit -d`, but it shows whatever
// another program later writes to the file, and reading beyond a new end raises SIGBUS.

#include <ramet/io/files/posix.h>

#include <functional>
#include <memory>

namespace ramet::io {

/// Maps the `size` bytes of the open `file` for as long as the result lives. It is null on a file system that
/// cannot map. If the file is cut, a read outside `read_unchanged` ends the process with a message and
/// status 1.
std::shared_ptr<const void> map_read_only(const std::filesystem::path& path, const Descriptor& file,
                                          size_t size);

/// Calls `read`, which reads the memory around `address`. If that is a mapped file whose content has changed
/// since it was opened, this throws an `Error` that names the file, so nothing that `read` found is used.
/// `read` may be called again.
void read_unchanged(const void* address, const std::function<void()>& read);

/// Takes these bytes out of the process's resident memory, if they are in a read-only mapping. They can still
/// be read.
void release_pages(std::string_view bytes);

/// The same as `checksum`, but a mapped file is never resident as a whole.
std::string streamed_checksum(std::string_view bytes);

}  // namespace ramet::io
