#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/io/arrays/tensor_pieces.h>
#include <ramet/io/atomic.h>
#include <ramet/io/gguf/writer.h>

#include <algorithm>
#include <cmath>

namespace ramet::io {
namespace {

constexpr uint32_t kVersion = 3;
constexpr int64_t kAlignment = 32;

int64_t padding_after(int64_t size) { return (kAlignment - size % kAlignment) % kAlignment; }

template <class Value>
constexpr uint32_t kTypeId = 9;  // An array.
template <>
constexpr uint32_t kTypeId<uint32_t> = 4;
template <>
constexpr uint32_t kTypeId<int32_t> = 5;
template <>
constexpr uint32_t kTypeId<float> = 6;
template <>
constexpr uint32_t kTypeId<bool> = 7;
template <>
constexpr uint32_t kTypeId<std::string> = 8;

struct Header {
  std::string bytes = "GGUF";

  template <class Number>
  void add(const Number& number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof(Number));
  }
  void add(const std::string& text) {
    add(uint64_t{text.size()});
    bytes += text;
  }
  template <class Element>
  void add(const std::vector<Element>& elements) {
    add(kTypeId<Element>);
    add(uint64_t{elements.size()});
    for (const Element& element : elements) add(element);
  }
};

int64_t byte_count(const GgufTensor& tensor) {
  return tensor.values.numel() / tensor.type->block_values * tensor.type->block_bytes;
}

std::string header_of(const GgufMetadata& metadata, const std::vector<GgufTensor>& tensors) {
  Header header;
  header.add(kVersion);
  header.add(uint64_t{tensors.size()});
  header.add(uint64_t{metadata.size()});
  for (const auto& [key, value] : metadata) {
    header.add(key);
    std::visit(
        [&]<class Value>(const Value& held) {
          header.add(kTypeId<Value>);
          header.add(held);
        },
        value);
  }
  int64_t offset = 0;
  for (const GgufTensor& tensor : tensors) {
    const int64_t row = tensor.values.size(-1);
    RAMET_CHECK(row > 0 && row % tensor.type->block_values == 0, "{} cannot hold the rows of {}",
                tensor.type->name, tensor.name);
    const bool is_matrix = tensor.values.dim() > 1;
    header.add(tensor.name);
    header.add(uint32_t{is_matrix ? 2U : 1U});
    header.add(row);
    if (is_matrix) header.add(tensor.values.numel() / row);
    header.add(tensor.type->id);
    header.add(offset);
    offset += byte_count(tensor) + padding_after(byte_count(tensor));
  }
  return header.bytes.append(padding_after(std::ssize(header.bytes)), '\0');
}

void write_values(AtomicFile& file, const GgufTensor& tensor) {
  std::string bytes;
  for (const Tensor& piece : pieces_of(tensor.values)) {
    const Tensor plain = empty(piece.sizes(), {kFloat32, kCPU});
    plain.copy_(piece);
    release_pages(piece);
    const std::span<const float> values(plain.data_ptr<float>(), plain.numel());
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
      fail<InputError>("{} has values that are not finite", tensor.name);
    bytes.clear();
    if (!tensor.type->encode(values, bytes))
      fail<InputError>("{} has values too large for {}; export with a wider --dtype, such as bf16",
                       tensor.name, tensor.type->name);
    file.write(bytes);
  }
}

}  // namespace

int64_t write_gguf(const std::filesystem::path& path, const GgufMetadata& metadata,
                   const std::vector<GgufTensor>& tensors) {
  const std::string header = header_of(metadata, tensors);
  AtomicFile file(path);
  file.write(header);
  int64_t size = std::ssize(header);
  for (const GgufTensor& tensor : tensors) {
    write_values(file, tensor);
    size += byte_count(tensor);
    file.write(std::string(padding_after(size), '\0'));
    size += padding_after(size);
  }
  file.commit();
  return size;
}

}  // namespace ramet::io
