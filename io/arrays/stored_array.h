#pragma once

// What the formats share: turning a file's numbers into a tensor, and back.

#include <ramet/core/tensor.h>
#include <ramet/io/files/input_file.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <vector>

namespace ramet::io {

static_assert(std::endian::native == std::endian::little, "files are mapped as they are");

/// The element types that files hold.
enum class Element : uint8_t { Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32, F64 };

/// A row of a format's table of element types.
struct ElementName {
  Element element;
  std::string_view name;
};
std::optional<Element> element_named(std::span<const ElementName> table, std::string_view name);
std::string_view name_of(std::span<const ElementName> table, DType dtype);

/// The number at `offset`, which need not be aligned.
template <class T>
T load(std::string_view bytes, size_t offset, std::endian order) {
  std::array<char, sizeof(T)> raw{};
  std::memcpy(raw.data(), &bytes[offset], sizeof(T));
  if (order != std::endian::native) std::reverse(raw.begin(), raw.end());
  return std::bit_cast<T>(raw);
}

/// A number's bytes, little-endian.
template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

/// An array as a file's header describes it.
class StoredArray {
 public:
  /// Rejects `file` unless a tensor can have `shape`. Messages call the array `name`.
  StoredArray(const InputFile& file, std::string_view name, Element element, std::endian order,
              const std::vector<uint64_t>& shape);

  uint64_t byte_count() const { return byte_count_; }
  /// The name with the shape.
  const std::string& description() const { return description_; }

  /// Rejects the file unless `bytes` has the right size. Where it can, the tensor shares `bytes`, which
  /// `owner` keeps alive.
  Tensor decode(std::string_view bytes, std::shared_ptr<const void> owner) const;

 private:
  template <class Stored, class Wide>
  Tensor convert(std::string_view bytes) const;

  const InputFile& file_;
  std::string description_;
  Element element_;
  std::endian order_;
  Dims shape_;
  uint64_t byte_count_ = 0;
};

class AtomicFile;

/// Takes the next bytes of a file.
using ByteSink = std::function<void(std::string_view)>;

/// Appends the elements in logical order. A tensor that needs a copy for that is copied piece by piece.
void stream_elements(const ByteSink& sink, const Tensor& tensor);
void write_elements(AtomicFile& file, const Tensor& tensor);

}  // namespace ramet::io
