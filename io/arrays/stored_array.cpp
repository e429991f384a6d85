#include <ramet/core/compressed.h>
#include <ramet/core/ops/factories.h>
#include <ramet/io/arrays/stored_array.h>
#include <ramet/io/arrays/tensor_pieces.h>
#include <ramet/io/atomic.h>
#include <ramet/io/files/mapped_file.h>

#include <utility>

namespace ramet::io {

namespace {

/// Leaves room to widen to 8 bytes an element, and to add offsets, within 63 bits.
constexpr uint64_t kMaxElements = uint64_t{1} << 56;

/// Calls `visit<Stored, Wide>()`, where `Wide` is the element type of the tensor that `element` is read as.
template <class Visit>
auto with_types(Element element, const Visit& visit) {
  switch (element) {
    case Element::Bool: return visit.template operator()<uint8_t, bool>();
    case Element::U8: return visit.template operator()<uint8_t, uint8_t>();
    case Element::I8: return visit.template operator()<int8_t, int32_t>();
    case Element::U16: return visit.template operator()<uint16_t, int32_t>();
    case Element::I16: return visit.template operator()<int16_t, int32_t>();
    case Element::U32: return visit.template operator()<uint32_t, int64_t>();
    case Element::I32: return visit.template operator()<int32_t, int32_t>();
    case Element::U64: return visit.template operator()<uint64_t, int64_t>();
    case Element::I64: return visit.template operator()<int64_t, int64_t>();
    case Element::F16: return visit.template operator()<Float16, Float16>();
    case Element::BF16: return visit.template operator()<BFloat16, BFloat16>();
    case Element::F32: return visit.template operator()<float, float>();
    default: return visit.template operator()<double, double>();
  }
}

Element element_of(DType dtype) {
  switch (dtype) {
    case kBool: return Element::Bool;
    case kUInt8: return Element::U8;
    case kInt32: return Element::I32;
    case kInt64: return Element::I64;
    case kFloat16: return Element::F16;
    case kBFloat16: return Element::BF16;
    case kFloat32: return Element::F32;
    default: return Element::F64;
  }
}

}  // namespace

std::optional<Element> element_named(std::span<const ElementName> table, std::string_view name) {
  const auto row = std::ranges::find(table, name, &ElementName::name);
  return row == table.end() ? std::nullopt : std::optional(row->element);
}

std::string_view name_of(std::span<const ElementName> table, DType dtype) {
  const auto row = std::ranges::find(table, element_of(dtype), &ElementName::element);
  RAMET_CHECK(row != table.end(), "the format has no type for {}", dtype);
  return row->name;
}

StoredArray::StoredArray(const InputFile& file, std::string_view name, Element element, std::endian order,
                         const std::vector<uint64_t>& shape)
    : file_(file), element_(element), order_(order) {
  if (shape.size() > Dims::kCapacity) {
    file.reject("{} has more than {} dimensions, the most that a tensor can have", name, Dims::kCapacity);
  }
  // Sizes of 0 count as 1 here, since strides must not overflow either.
  uint64_t extent = 1;
  for (const uint64_t size : shape) {
    if (size > kMaxElements / extent) file.reject("{} has an impossibly large shape", name);
    extent *= std::max<uint64_t>(size, 1);
    shape_.push_back(static_cast<int64_t>(size));
  }
  byte_count_ = shape_.product() * with_types(element, []<class Stored, class>() { return sizeof(Stored); });
  description_ = fmt::format("{} of shape {}", name, shape_.str());
}

template <class Stored, class Wide>
Tensor StoredArray::convert(std::string_view bytes) const {
  Tensor result = empty(shape_, {dtype_of<Wide>(), kCPU});
  Wide* const out = result.data_ptr<Wide>();
  for (int64_t i = 0, count = result.numel(); i < count; ++i) {
    const auto value = load<Stored>(bytes, i * sizeof(Stored), order_);
    if constexpr (std::is_same_v<Stored, uint64_t>) {
      if (!std::in_range<Wide>(value)) file_.reject("{} holds {}, too large for int64", description_, value);
    }
    out[i] = static_cast<Wide>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here.
  }
  return result;
}

Tensor StoredArray::decode(std::string_view bytes, std::shared_ptr<const void> owner) const {
  file_.expect_size(description_, byte_count_, bytes.size());
  return with_types(element_, [&]<class Stored, class Wide>() {
    const bool native = order_ == std::endian::native || sizeof(Stored) == 1;
    const bool aligned = reinterpret_cast<uintptr_t>(bytes.data()) % sizeof(Stored) == 0;
    if (!std::is_same_v<Stored, Wide> || !native || !aligned || bytes.empty()) {
      Tensor converted = convert<Stored, Wide>(bytes);
      release_pages(bytes);
      return converted;
    }
    return from_blob(const_cast<char*>(bytes.data()), shape_, {dtype_of<Wide>(), kCPU}, std::move(owner));
  });
}

void stream_elements(const ByteSink& sink, const Tensor& tensor) {
  for (const Tensor& piece : pieces_of(tensor.is_sparse() ? tensor.to_dense() : tensor)) {
    const Tensor host = (piece.is_cpu() ? piece : piece.cpu()).contiguous();
    sink({static_cast<const char*>(host.data_ptr()), static_cast<size_t>(host.nbytes())});
    release_pages(is_compressed(piece) ? piece : host);
  }
}

void write_elements(AtomicFile& file, const Tensor& tensor) {
  stream_elements([&](std::string_view bytes) { file.write(bytes); }, tensor);
}

}  // namespace ramet::io
