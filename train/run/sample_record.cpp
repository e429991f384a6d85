#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/train/run/sample_record.h>

#include <algorithm>

namespace ramet::train {
namespace {

using Numbers = std::vector<int64_t>;

constexpr int64_t kWordBits = 64;
constexpr int64_t kMostSamples = int64_t{1} << 40;

/// The file holds lists of int64, and leaves out those that are empty or have their default.
class Writer {
 public:
  void add(const std::string& name, const Numbers& numbers) {
    if (numbers.empty()) return;
    const Tensor stored = empty({std::ssize(numbers)}, {kInt64, kCPU});
    std::ranges::copy(numbers, stored.data_ptr<int64_t>());
    tensors.push_back({name, stored});
  }

  void add_keys(const std::string& name, const data::KeyCounts& set) {
    add(name + ".keys", {set.keys.begin(), set.keys.end()});
    if (set.total() != std::ssize(set.keys)) add(name + ".counts", set.counts);
    if (set.limit != UINT64_MAX) add(name + ".limit", {static_cast<int64_t>(set.limit)});
  }

  NamedTensors tensors;
};

class Reader {
 public:
  Reader(NamedTensors tensors, std::string source)
      : source_(std::move(source)), tensors_(std::move(tensors)) {}

  Numbers numbers(const std::string& name, const Numbers& fallback = {}) const {
    const auto entry = std::ranges::find(tensors_, name, &NamedTensor::name);
    if (entry == tensors_.end()) return fallback;
    const Tensor& stored = entry->tensor;
    require(stored.dtype() == kInt64 && (fallback.empty() || stored.numel() == std::ssize(fallback)), name);
    return {stored.data_ptr<int64_t>(), stored.data_ptr<int64_t>() + stored.numel()};
  }

  data::KeyCounts keys(const std::string& name) const {
    const Numbers keys = numbers(name + ".keys");
    data::KeyCounts set{{keys.begin(), keys.end()},
                        numbers(name + ".counts", Numbers(keys.size(), 1)),
                        static_cast<uint64_t>(numbers(name + ".limit", {-1})[0])};
    const auto is_count = [](int64_t count) { return count > 0 && count <= kMostSamples; };
    require(set.counts.size() == keys.size() && std::ranges::all_of(set.counts, is_count), name);
    // Merging sorts the keys, and drops those past the limit or the capacity.
    require(set.merged(set) == set && (set.limit | data::kTargetBits) == set.limit, name);
    return set;
  }

  /// The number of bits comes first.
  std::vector<bool> bits(const std::string& name) const {
    const Numbers words = numbers(name);
    if (words.empty()) return {};
    require(words[0] >= 0 && words[0] <= (std::ssize(words) - 1) * kWordBits, name);
    std::vector<bool> bits(words[0]);
    for (int64_t i = 0; i < words[0]; ++i) bits[i] = (words[1 + i / kWordBits] >> (i % kWordBits) & 1) != 0;
    return bits;
  }

  data::Overlap overlap(const std::string& name) const {
    const Numbers pair = numbers(name, {0, 0});
    return {pair[0], pair[1] != 0};
  }

 private:
  void require(bool holds, const std::string& name) const {
    if (!holds) fail<InputError>("{}: {} is malformed", source_, name);
  }

  std::string source_;
  NamedTensors tensors_;
};

Numbers packed(const std::vector<bool>& bits) {
  if (bits.empty()) return {};
  Numbers words(2 + bits.size() / kWordBits);
  words[0] = std::ssize(bits);
  for (int64_t i = 0; i < words[0]; ++i) words[1 + i / kWordBits] |= int64_t{bits[i]} << (i % kWordBits);
  return words;
}

}  // namespace

NamedTensors SampleRecord::to_tensors() const {
  Writer writer;
  writer.add_keys("trained", trained);
  writer.add_keys("held_out", held_out);
  if (untrained != held_out) {
    writer.add("has_untrained", {1});
    writer.add_keys("untrained", untrained);
  }
  writer.add("chosen", packed(chosen));
  writer.add_keys("trained_groups", trained_groups);
  if (in_trained_groups.samples > 0)
    writer.add("in_trained_groups", {in_trained_groups.samples, in_trained_groups.is_estimate ? 1 : 0});
  writer.add_keys("trained_text", trained_text.hashes);
  const auto& [tokens, hash] = held_out_text;
  writer.add("text", {trained_text.stride, tokens, static_cast<int64_t>(hash)});
  writer.add("duplicates", {duplicates.samples, duplicates.is_estimate ? 1 : 0});
  writer.add("trained_earlier", {trained_earlier.samples, trained_earlier.is_estimate ? 1 : 0});
  if (in_doubt) writer.add("in_doubt", {1});
  return std::move(writer.tensors);
}

SampleRecord SampleRecord::from_tensors(NamedTensors tensors, std::string source) {
  const Reader reader(std::move(tensors), std::move(source));
  const Numbers text = reader.numbers("text", {0, 0, 0});
  return {.trained = reader.keys("trained"),
          .held_out = reader.keys("held_out"),
          .untrained = reader.keys(reader.numbers("has_untrained").empty() ? "held_out" : "untrained"),
          .chosen = reader.bits("chosen"),
          .trained_groups = reader.keys("trained_groups"),
          .trained_text = {reader.keys("trained_text"), text[0]},
          .held_out_text = {text[1], static_cast<uint64_t>(text[2])},
          .duplicates = reader.overlap("duplicates"),
          .trained_earlier = reader.overlap("trained_earlier"),
          .in_trained_groups = reader.overlap("in_trained_groups"),
          .in_doubt = !reader.numbers("in_doubt").empty()};
}

}  // namespace ramet::train
