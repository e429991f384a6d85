#include <ramet/core/check.h>
#include <ramet/data/arrays/array_dataset.h>
#include <ramet/io/checksum.h>

namespace ramet::data {

ArrayDataset::ArrayDataset(Column inputs, Column targets, const Limits& known)
    : inputs_(std::move(inputs)), targets_(std::move(targets)), known_(known) {
  if (inputs_.size() != targets_.size()) {
    fail<InputError>("{} has {} samples, but {} has {}", inputs_.source(), inputs_.size(), targets_.source(),
                     targets_.size());
  }
}

DatasetInfo ArrayDataset::info() const {
  return {.input_shape = inputs_.sample_shape(),
          .input_dtype = inputs_.dtype(),
          .target_shape = targets_.sample_shape(),
          .target_dtype = targets_.dtype(),
          .classes = known_.classes.value_or(targets_.index_count()),
          .vocab_size = known_.vocab_size.value_or(inputs_.index_count()),
          .binary_targets = targets_.is_binary()};
}

Batch ArrayDataset::get_batch(const BatchRequest& request) const {
  return {inputs_.gather(request.indices), targets_.gather(request.indices)};
}

std::optional<ByteBatch> ArrayDataset::get_byte_batch(const BatchRequest& request) const {
  if (!inputs_.byte_scale()) return std::nullopt;
  return ByteBatch{{inputs_.gather_bytes(request.indices), targets_.gather(request.indices)},
                   *inputs_.byte_scale()};
}

std::string ArrayDataset::fingerprint() const {
  io::Checksum checksum;
  inputs_.add_to(checksum);
  targets_.add_to(checksum);
  return checksum.str();
}

void ArrayDataset::check(const Limits& limits) const {
  inputs_.check_ids(limits);
  targets_.check_labels(limits);
}

std::vector<uint64_t> ArrayDataset::sample_keys(std::span<const int64_t> indices) const {
  std::vector<uint64_t> keys = inputs_.hashes(indices);
  const std::vector<uint64_t> targets = targets_.hashes(indices);
  for (size_t i = 0; i < keys.size(); ++i)
    keys[i] = sample_key(std::as_bytes(std::span(&keys[i], 1)), std::as_bytes(std::span(&targets[i], 1)));
  return keys;
}

}  // namespace ramet::data
