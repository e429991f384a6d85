#include <ramet/io/files/cache.h>
#include <ramet/io/files/gzip.h>
#include <ramet/io/files/unpack.h>
#include <ramet/io/text/unicode.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>

namespace ramet::io {
namespace {

constexpr size_t kPieceSize = size_t{1} << 20;

void unpack_gzip(const InputFile& file, const Append& append) {
  GzipReader gzip(file);
  std::string piece(kPieceSize, '\0');
  while (const size_t size = gzip.read(piece)) append({piece.data(), size});
  if (gzip.unread().find_first_not_of('\0') != std::string_view::npos)
    file.reject("the file goes on after its gzip data, with {} other bytes", gzip.unread().size());
}

/// pzstd starts with a frame that readers skip, which has one of 16 marks.
bool is_zstd(std::string_view bytes) {
  return bytes.starts_with("\x28\xB5\x2F\xFD") ||
         (!bytes.empty() && (bytes[0] & 0xF0) == 0x50 && bytes.substr(1).starts_with("\x2A\x4D\x18"));
}

void unpack_zstd(const InputFile& file, const Append& append) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  std::string piece(kPieceSize, '\0');
  ZSTD_inBuffer in{file.bytes().data(), file.bytes().size(), 0};
  for (uint64_t total = 0;;) {
    ZSTD_outBuffer out{piece.data(), piece.size(), 0};
    const size_t status = ZSTD_decompressStream(context.get(), &out, &in);
    if (ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge) {
      file.reject(
          "the Zstandard data needs a window of more than 128 MiB, which is the limit; unpack it first, with "
          "`zstd -d --long=31`");
    }
    if (ZSTD_isError(status) != 0)
      file.reject("the Zstandard data is corrupt: {}", ZSTD_getErrorName(status));
    check_expansion(file, "Zstandard", in.pos, total += out.pos);
    append({piece.data(), out.pos});
    if (in.pos < in.size) continue;
    if (status == 0) return;
    if (out.pos < out.size) file.reject("the file is cut off: its Zstandard data ends early");
  }
}

std::string extension_of(const std::filesystem::path& path) {
  return loose_key(to_valid_utf8(path.extension().string()));
}

}  // namespace

void check_expansion(const InputFile& file, std::string_view format, uint64_t packed, uint64_t unpacked) {
  if (unpacked <= std::max(kAlwaysUnpacked, kHighestRatio * packed)) return;
  file.reject(
      "the {} data unpacks to more than {} MiB and {} times its size, which is the limit; if you trust the "
      "file, unpack it first",
      format, kAlwaysUnpacked >> 20, kHighestRatio);
}

InputFile unpacked(const InputFile& file) {
  const auto unpack = is_gzip(file.bytes()) ? unpack_gzip : is_zstd(file.bytes()) ? unpack_zstd : nullptr;
  if (unpack == nullptr) return file;
  const CacheEntry content = spooled([&](const Append& append) { unpack(file, append); });
  return {file.path(), content.bytes, content.owner};
}

std::string content_extension(const std::filesystem::path& path) {
  const std::string last = extension_of(path);
  return last == ".gz" || last == ".zst" ? extension_of(path.stem()) : last;
}

}  // namespace ramet::io
