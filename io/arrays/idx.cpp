// Two zero bytes, a type code, the number of dimensions, 32 bits for each size, then the elements in C order.
// All numbers are big-endian.

#include <ramet/io/arrays/array_views.h>
#include <ramet/io/arrays/stored_array.h>
#include <ramet/io/files/gzip.h>
#include <ramet/io/idx.h>
#include <sys/mman.h>

namespace ramet::io {

namespace {

constexpr size_t kMagicSize = 4;

std::optional<Element> element_of_code(char code) {
  switch (code) {
    case 0x08: return Element::U8;
    case 0x09: return Element::I8;
    case 0x0B: return Element::I16;
    case 0x0C: return Element::I32;
    case 0x0D: return Element::F32;
    case 0x0E: return Element::F64;
    default: return std::nullopt;
  }
}

/// `take(count)` gives the next bytes, fewer only at the end.
template <class Take>
StoredArray read_header(const InputFile& file, const Take& take) {
  constexpr size_t kEnoughToRecognise = 32;
  const std::string magic = take(kMagicSize);
  const bool has_zeros = magic.size() == kMagicSize && magic[0] == 0 && magic[1] == 0;
  const std::optional<Element> element = has_zeros ? element_of_code(magic[2]) : std::nullopt;
  if (!element) file.reject_format("an IDX file", magic + take(kEnoughToRecognise));

  std::vector<uint64_t> shape(static_cast<uint8_t>(magic[3]));
  const std::string sizes = take(shape.size() * sizeof(uint32_t));
  file.expect_size("the header", kMagicSize + shape.size() * sizeof(uint32_t), kMagicSize + sizes.size());
  for (size_t i = 0; i < shape.size(); ++i) {
    shape[i] = load<uint32_t>(sizes, i * sizeof(uint32_t), std::endian::big);
  }
  return {file, "the array", *element, std::endian::big, shape};
}

Tensor read_plain(const InputFile& file) {
  std::string_view rest = file.bytes();
  const StoredArray array = read_header(file, [&](size_t count) {
    std::string taken(rest.substr(0, count));
    rest.remove_prefix(taken.size());
    return taken;
  });
  return array.decode(rest, file.owner());
}

/// Shuffled samples each lie on another page, and with small pages most of loading is looking those up.
void prefer_huge_pages(void* start, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
    madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

Tensor read_packed(const InputFile& file) {
  GzipReader gzip(file);
  const StoredArray array = read_header(file, [&](size_t count) {
    std::string taken(count, '\0');
    taken.resize(gzip.read(taken));
    return taken;
  });
  if (array.byte_count() > gzip.largest_content()) {
    file.reject("the file is cut off: {} takes {} bytes, more than {} bytes of gzip data can hold",
                array.description(), array.byte_count(), file.bytes().size());
  }
  // Left uninitialised, the buffer takes memory only as data arrives. The extra byte finds what follows.
  const size_t capacity = array.byte_count() + 1;
  const std::shared_ptr<char[]> buffer(new (std::nothrow) char[capacity]);
  if (!buffer) file.reject("{} takes {} bytes, more than fit in memory", array.description(), capacity - 1);
  prefer_huge_pages(buffer.get(), capacity);
  const size_t size = gzip.read({buffer.get(), capacity});
  return array.decode({buffer.get(), size}, buffer);
}

}  // namespace

Tensor read_idx(const std::filesystem::path& path) { return view_idx(InputFile(path, Access::Writable)); }

Tensor view_idx(const InputFile& file) {
  return is_gzip(file.bytes()) ? read_packed(file) : read_plain(file);
}

}  // namespace ramet::io
