#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/data/chat/sequences.h>
#include <ramet/data/completions.h>
#include <ramet/data/subset.h>
#include <ramet/data/text/token_limits.h>
#include <ramet/io/checksum.h>

#include <algorithm>

namespace ramet::data {
namespace {

class SequenceDataset final : public Dataset {
 public:
  SequenceDataset(Sequences all, int64_t positions)
      : all_(std::move(all)), sides_(all_.are_pairs ? 2 : 1), positions_(positions) {}

  int64_t size() const override { return std::ssize(all_.sequences) / sides_; }

  DatasetInfo info() const override {
    const Dims shape = all_.are_pairs ? Dims{sides_, positions_} : Dims{positions_};
    return {.input_shape = shape,
            .input_dtype = kInt64,
            .target_shape = shape,
            .classes = all_.vocab_size,
            .vocab_size = all_.vocab_size};
  }

  Batch get_batch(const BatchRequest& request) const override {
    Dims shape = info().input_shape;
    shape.insert(0, std::ssize(request.indices));
    const Tensor inputs = empty(shape, {kInt64, kCPU});
    const Tensor targets = empty(shape, {kInt64, kCPU});
    auto* input = inputs.data_ptr<int64_t>();
    auto* target = targets.data_ptr<int64_t>();
    for (const int64_t index : request.indices) {
      for (const TokenSequence& sequence : sample(index)) {
        for (int64_t i = 0; i < positions_; ++i) {
          const bool padding = i >= sequence.positions();
          *input++ = padding ? 0 : sequence.ids[i];
          *target++ = !padding && sequence.is_scored(i + 1) ? sequence.ids[i + 1] : kIgnoredTarget;
        }
      }
    }
    return {inputs, targets};
  }

  std::string fingerprint() const override {
    io::Checksum checksum;
    for (const auto& [ids, edges] : all_.sequences) {
      checksum.update(fmt::format("{} {} ", fmt::join(edges, ","), ids.size()));
      checksum.update({reinterpret_cast<const char*>(ids.data()), ids.size() * sizeof(int32_t)});
    }
    return checksum.str();
  }

  void check(const Limits& limits) const override {
    require_room_for_tokens(all_.vocab_size, limits);
    if (limits.classes && limits.ignore_index != kIgnoredTarget)
      fail<InputError>("the loss must ignore the target {}, which marks the prompts", kIgnoredTarget);
  }

  std::vector<uint64_t> sample_keys(std::span<const int64_t> indices) const override {
    if (std::ssize(all_.keys) != size()) return {};
    std::vector<uint64_t> keys(indices.size());
    std::ranges::transform(indices, keys.begin(), [&](int64_t index) { return all_.keys[checked(index)]; });
    return keys;
  }

  std::span<const TokenSequence> sample(int64_t index) const {
    return std::span(all_.sequences).subspan(checked(index) * sides_, sides_);
  }

 private:
  int64_t checked(int64_t index) const {
    RAMET_CHECK(index >= 0 && index < size(), "there is no sample {}; the valid range is 0 to {}", index,
                size() - 1);
    return index;
  }

  Sequences all_;
  int64_t sides_;
  int64_t positions_;
};

}  // namespace

bool TokenSequence::is_scored(int64_t place) const {
  return place > 0 && (std::ranges::upper_bound(edges, place) - edges.begin()) % 2 == 1;
}

bool TokenSequence::has_scored() const {
  for (int64_t place = positions(); place > 0; --place) {
    if (is_scored(place)) return true;
  }
  return false;
}

DatasetPtr sequence_dataset(Sequences sequences, int64_t positions) {
  return std::make_shared<SequenceDataset>(std::move(sequences), positions);
}

std::span<const TokenSequence> sequences_of(const Dataset& dataset, int64_t index) {
  const auto [whole, place] = place_in_whole(dataset, index);
  const auto* stored = dynamic_cast<const SequenceDataset*>(whole);
  return stored != nullptr ? stored->sample(place) : std::span<const TokenSequence>();
}

}  // namespace ramet::data
