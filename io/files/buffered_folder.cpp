#include <fcntl.h>
#include <ramet/io/checksum.h>
#include <ramet/io/files/buffered_folder.h>

namespace ramet::io {

std::string BufferedFolder::add_file(const std::string& name,
                                     const std::function<void(const Append&)>& write) {
  const int opened =
      ::open((folder_.staging() / name).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (opened < 0) fail_to("write", path_ / name);
  const Descriptor& file = files_.try_emplace(name, opened).first->second;
  Checksum sum;
  write([&](std::string_view bytes) {
    sum.update(bytes);
    write_all(file, bytes, path_ / name);
  });
  return sum.str();
}

void BufferedFolder::commit() {
  for (auto& [name, file] : files_) {
    // Only the descriptor that wrote is sure to hear of a failure to write back.
    const bool is_flushed = uninterrupted([&] { return ::fsync(file.get()); }) == 0 || errno == EINVAL;
    if (!is_flushed || ::close(file.release()) != 0) fail_to("write", path_ / name);
  }
  files_.clear();
  folder_.commit();
}

}  // namespace ramet::io
