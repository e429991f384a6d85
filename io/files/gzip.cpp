#include <ramet/io/files/gzip.h>
#include <ramet/io/files/unpack.h>

#include <algorithm>

namespace ramet::io {

namespace {

constexpr int kGzipWrapper = 16;
constexpr uint64_t kBestDeflateRatio = 1032;

/// Small enough for zlib's 32-bit counts, and to notice a bomb early.
uInt piece_of(size_t size) { return std::min(size, size_t{4} << 20); }

}  // namespace

GzipReader::GzipReader(const InputFile& file) : file_(file), unread_(file.bytes()) {
  if (inflateInit2(&stream_, MAX_WBITS + kGzipWrapper) != Z_OK) throw std::bad_alloc();
}

GzipReader::~GzipReader() { inflateEnd(&stream_); }

size_t GzipReader::read(std::span<char> out) {
  size_t filled = 0;
  while (filled < out.size() && !ended_) {
    const uInt offered = stream_.avail_in = piece_of(unread_.size());
    const uInt room = stream_.avail_out = piece_of(out.size() - filled);
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(unread_.data()));
    stream_.next_out = reinterpret_cast<Bytef*>(out.data() + filled);
    const int status = inflate(&stream_, Z_NO_FLUSH);
    unread_.remove_prefix(offered - stream_.avail_in);
    filled += room - stream_.avail_out;
    unpacked_ += room - stream_.avail_out;
    check_expansion(file_, "gzip", file_.bytes().size() - unread_.size(), unpacked_);

    if (status == Z_STREAM_END) {
      // Joined gzip files unpack to their joined contents. Anything else after one is padding.
      ended_ = !is_gzip(unread_);
      inflateReset(&stream_);
    } else if (status == Z_BUF_ERROR) {
      file_.reject("the file is cut off: its gzip data ends early");
    } else if (status != Z_OK) {
      file_.reject("the gzip data is corrupt: {}", stream_.msg != nullptr ? stream_.msg : zError(status));
    }
  }
  return filled;
}

uint64_t GzipReader::largest_content() const { return file_.bytes().size() * kBestDeflateRatio; }

}  // namespace ramet::io
