// The magic string, two version bytes, the header's length (16 bits in version 1, then 32), the header, and
// the elements.

#include <fmt/ranges.h>
#include <ramet/io/arrays/array_views.h>
#include <ramet/io/arrays/npy_header.h>
#include <ramet/io/arrays/stored_array.h>
#include <ramet/io/atomic.h>
#include <ramet/io/npy.h>

namespace ramet::io {

namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kLengthOffset = kMagic.size() + 2;
constexpr size_t kLongestNpyHeader = size_t{1} << 20;
constexpr size_t kNpyAlignment = 64;

constexpr auto kTypeCodes = std::to_array<ElementName>({
    {Element::Bool, "b1"},
    {Element::U8, "u1"},
    {Element::I8, "i1"},
    {Element::U16, "u2"},
    {Element::I16, "i2"},
    {Element::U32, "u4"},
    {Element::I32, "i4"},
    {Element::U64, "u8"},
    {Element::I64, "i8"},
    {Element::F16, "f2"},
    {Element::F32, "f4"},
    {Element::F64, "f8"},
});

Element parse_descr(const InputFile& file, std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (const std::optional<Element> element = element_named(kTypeCodes, code)) return *element;
  if (code.starts_with('O')) {
    file.reject(
        "the array holds pickled Python objects, as it does when its rows differ in length or type; save an "
        "array of numbers, such as numpy.stack(rows).astype(\"float32\")");
  }
  if (code.starts_with('U') || code.starts_with('S')) {
    file.reject(
        "the array holds text; save numbers, such as numpy.unique(names, return_inverse=True)[1] for class "
        "names");
  }
  file.reject("the element type {:?} is not supported; save the array after .astype(\"float32\")",
              descr.substr(0, 32));
}

std::string_view npy_header_text(const InputFile& file) {
  const std::string_view bytes = file.bytes();
  const auto expect_at_least = [&](size_t size) {
    file.expect_size("the header", size, std::min(size, bytes.size()));
  };
  if (!bytes.starts_with(kMagic)) file.reject_format("an NPY file", bytes);
  expect_at_least(kLengthOffset + sizeof(uint32_t));
  const int version = static_cast<uint8_t>(bytes[kMagic.size()]);
  if (version < 1 || version > 3) file.reject("NPY version {} is not supported; 1 to 3 are", version);

  const size_t length = version == 1 ? load<uint16_t>(bytes, kLengthOffset, std::endian::little)
                                     : load<uint32_t>(bytes, kLengthOffset, std::endian::little);
  const size_t start = kLengthOffset + (version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
  expect_at_least(start + length);
  if (length > kLongestNpyHeader)
    file.reject("the header has {} bytes; the limit is {}", length, kLongestNpyHeader);
  return bytes.substr(start, length);
}

Tensor with_axes_reversed(const Tensor& tensor) {
  Dims axes;
  for (int64_t axis = tensor.dim() - 1; axis >= 0; --axis) axes.push_back(axis);
  return tensor.permute(axes).contiguous();
}

}  // namespace

Tensor read_npy(const std::filesystem::path& path) { return view_npy(InputFile(path, Access::Writable)); }

Tensor view_npy(const InputFile& file) {
  const std::string_view text = npy_header_text(file);
  const std::string_view data = file.bytes().substr(text.data() + text.size() - file.bytes().data());

  NpyHeader header = parse_npy_header(file, text);
  // An array in Fortran order is its transpose in C order.
  if (header.fortran_order) std::ranges::reverse(header.shape);
  const StoredArray array(
      file, header.fortran_order ? "the transposed array" : "the array", parse_descr(file, header.descr),
      header.descr.starts_with('>') ? std::endian::big : std::endian::little, header.shape);
  if (data.size() > array.byte_count() && data.substr(array.byte_count()).starts_with(kMagic)) {
    file.reject("it holds several arrays, one after another; save each in a file of its own");
  }
  const Tensor stored = array.decode(data, file.owner());
  return header.fortran_order ? with_axes_reversed(stored) : stored;
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  RAMET_CHECK(tensor.defined() && !tensor.is_meta(), "{}: the tensor has no values to write", path.string());
  NpyWriter writer(path, tensor.sizes(), tensor.dtype());
  writer.append(tensor);
  writer.commit();
}

NpyWriter::NpyWriter(const std::filesystem::path& path, const Dims& shape, DType dtype)
    : file_(path), dtype_(dtype == kBFloat16 ? kFloat32 : dtype), missing_(shape.product()) {
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   element_size(dtype_) == 1 ? '|' : '<', name_of(kTypeCodes, dtype_),
                                   fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  while ((kLengthOffset + sizeof(uint16_t) + header.size() + 1) % kNpyAlignment != 0) header += ' ';
  header += '\n';
  file_.write(std::string(kMagic) + '\x01' + '\x00' + bytes_of(static_cast<uint16_t>(header.size())) +
              header);
}

void NpyWriter::append(const Tensor& piece) {
  RAMET_CHECK(piece.numel() <= missing_, "NpyWriter: {} elements were given, with room for {}", piece.numel(),
              missing_);
  write_elements(file_, piece.dtype() == dtype_ ? piece : piece.detach().to(dtype_));
  missing_ -= piece.numel();
}

void NpyWriter::commit() {
  RAMET_CHECK(missing_ == 0, "NpyWriter: {} elements are missing", missing_);
  file_.commit();
}

}  // namespace ramet::io
