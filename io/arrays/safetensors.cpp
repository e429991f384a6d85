// The header's length in 64 bits, a JSON header, then the tensors' bytes with no gaps. All is little-endian.

#include <ramet/io/arrays/array_views.h>
#include <ramet/io/arrays/float8.h>
#include <ramet/io/arrays/safetensors_header.h>
#include <ramet/io/arrays/stored_array.h>
#include <ramet/io/atomic.h>

#include <numeric>
#include <unordered_set>

namespace ramet::io {

namespace {

constexpr size_t kHeaderStart = sizeof(uint64_t);
constexpr uint64_t kLongestHeader = 100'000'000;  // As in the format's own library.
constexpr size_t kDataAlignment = 64;

constexpr auto kTypeNames = std::to_array<ElementName>({
    {Element::Bool, "BOOL"},
    {Element::U8, "U8"},
    {Element::I8, "I8"},
    {Element::U16, "U16"},
    {Element::I16, "I16"},
    {Element::U32, "U32"},
    {Element::I32, "I32"},
    {Element::U64, "U64"},
    {Element::I64, "I64"},
    {Element::F16, "F16"},
    {Element::BF16, "BF16"},
    {Element::F32, "F32"},
    {Element::F64, "F64"},
});

std::string_view header_text(const InputFile& file) {
  const std::string_view bytes = file.bytes();
  // The format has no magic number: a length of 640 starts just as a pickle does. So look for its own marks.
  const bool has_brace = bytes.size() > kHeaderStart && bytes[kHeaderStart] == '{';
  if (!has_brace || bytes[kHeaderStart - 1] != 0) file.reject_format("a safetensors file", bytes);
  const auto length = load<uint64_t>(bytes, 0, std::endian::little);
  if (length > kLongestHeader)
    file.reject("the header has {} bytes; the limit is {}", length, kLongestHeader);
  const std::string_view text = bytes.substr(kHeaderStart, length);
  file.expect_size("the header", length, text.size());
  return text;
}

/// Rejects the file unless the tensors cover its data exactly.
void check_offsets(const InputFile& file, const std::vector<SafetensorsEntry>& entries, uint64_t data_size) {
  std::vector<const SafetensorsEntry*> sorted;
  sorted.reserve(entries.size());
  for (const SafetensorsEntry& entry : entries) sorted.push_back(&entry);
  std::ranges::sort(sorted, {},
                    [](const SafetensorsEntry* entry) { return std::pair(entry->begin, entry->end); });

  uint64_t covered = 0;
  for (const SafetensorsEntry* entry : sorted) {
    if (entry->end < entry->begin) file.reject("tensor {:?} ends before it begins", entry->name);
    if (entry->begin < covered) file.reject("tensor {:?} overlaps another", entry->name);
    if (entry->begin > covered) file.reject("there is a gap before tensor {:?}", entry->name);
    covered = entry->end;
  }
  file.expect_size("the tensors' data", covered, data_size);
}

Tensor decode(const InputFile& file, const SafetensorsEntry& entry, std::string_view data) {
  const std::string name = fmt::format("tensor {:?}", entry.name);
  const std::optional<Element> element =
      is_float8(entry.dtype) ? Element::U8 : element_named(kTypeNames, entry.dtype);
  if (!element) file.reject("{} has the dtype {:?}, which is not supported", name, entry.dtype);
  const StoredArray array(file, name, *element, std::endian::little, entry.shape);
  const uint64_t size = entry.end - entry.begin;
  if (size != array.byte_count()) {
    file.reject("{} takes {} bytes, but its offsets span {}", array.description(), array.byte_count(), size);
  }
  const Tensor stored = array.decode(data.substr(entry.begin, size), file.owner());
  return is_float8(entry.dtype) ? widen_float8(entry.dtype, stored) : stored;
}

std::vector<SafetensorsEntry> entries_for(const std::filesystem::path& path, const NamedTensors& tensors,
                                          bool can_fetch) {
  std::vector<SafetensorsEntry> entries;
  std::unordered_set<std::string_view> names{kMetadataKey};
  for (const auto& [name, tensor] : tensors) {
    RAMET_CHECK(names.insert(name).second, "{}: the name {:?} is already taken", path.string(), name);
    RAMET_CHECK(tensor.defined() && (can_fetch || !tensor.is_meta()),
                "{}: tensor {:?} has no values to write", path.string(), name);
    entries.push_back({.name = name,
                       .dtype = std::string(name_of(kTypeNames, tensor.dtype())),
                       .shape = {tensor.sizes().begin(), tensor.sizes().end()}});
  }
  return entries;
}

}  // namespace

Safetensors read_safetensors(const std::filesystem::path& path) {
  return view_safetensors(InputFile(path, Access::Writable));
}

Safetensors view_safetensors(const InputFile& file) {
  const std::string_view text = header_text(file);
  const std::string_view data = file.bytes().substr(kHeaderStart + text.size());
  SafetensorsHeader header = parse_safetensors_header(file, text);
  check_offsets(file, header.entries, data.size());

  Safetensors result{.metadata = std::move(header.metadata)};
  for (const SafetensorsEntry& entry : header.entries) {
    result.tensors.push_back({entry.name, decode(file, entry, data)});
  }
  return result;
}

void stream_safetensors(const ByteSink& sink, const std::filesystem::path& path, const NamedTensors& tensors,
                        const Metadata& metadata, const std::function<Tensor(const Tensor&)>& fetch) {
  SafetensorsHeader header{.entries = entries_for(path, tensors, fetch != nullptr), .metadata = metadata};

  // With the widest elements first, every tensor is aligned without padding, which the format forbids.
  std::vector<size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return element_size(tensors[i].tensor.dtype()); });
  uint64_t offset = 0;
  for (const size_t i : order) {
    header.entries[i].begin = offset;
    offset += tensors[i].tensor.nbytes();
    header.entries[i].end = offset;
  }

  std::string text = format_safetensors_header(header);
  while ((kHeaderStart + text.size()) % kDataAlignment != 0) text += ' ';

  sink(bytes_of<uint64_t>(text.size()) + text);
  for (const size_t i : order) {
    const Tensor& tensor = tensors[i].tensor;
    stream_elements(sink, fetch && tensor.is_meta() ? fetch(tensor) : tensor);
  }
}

void write_safetensors(const std::filesystem::path& path, const NamedTensors& tensors,
                       const Metadata& metadata) {
  AtomicFile file(path);
  stream_safetensors([&](std::string_view bytes) { file.write(bytes); }, path, tensors, metadata);
  file.commit();
}

}  // namespace ramet::io
