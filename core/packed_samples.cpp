#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/ops/indexing.h>
#include <ramet/core/packed_samples.h>

#include <algorithm>

namespace ramet {
namespace {

constinit thread_local const PackedSamples* current_samples = nullptr;

}  // namespace

PackedSamples::Guard::Guard(const PackedSamples* packed) : ScopedValue(current_samples, packed) {}

const PackedSamples* PackedSamples::current() { return current_samples; }

PackedSamples::PackedSamples(const std::vector<int64_t>& lengths, int64_t width, Device device)
    : width_(width) {
  std::vector<int64_t> places;
  std::vector<int64_t> positions;
  std::vector<int64_t> offsets{0};
  for (int64_t sample = 0; sample < std::ssize(lengths); ++sample) {
    RAMET_CHECK(lengths[sample] >= 0 && lengths[sample] <= width,
                "PackedSamples: sample {} has the length {}, but must have 0 to {}", sample, lengths[sample],
                width);
    for (int64_t position = 0; position < lengths[sample]; ++position) {
      places.push_back(sample * width + position);
      positions.push_back(position);
    }
    offsets.push_back(std::ssize(places));
    longest_ = std::max(longest_, lengths[sample]);
  }
  RAMET_CHECK(longest_ > 0, "PackedSamples: no sample has a token");
  places_ = tensor(places, device);
  positions_ = tensor(positions, device);
  offsets_ = tensor(offsets, device);
}

AttentionOptions PackedSamples::kept_apart(AttentionOptions options) const {
  RAMET_CHECK(longest_ > 0, "PackedSamples: attention needs whole samples, not a selection of their tokens");
  options.segment_offsets = offsets_;
  options.max_segment_length = longest_;
  return options;
}

PackedSamples PackedSamples::selection(const Tensor& numbers) const {
  PackedSamples some = *this;
  some.longest_ = 0;
  some.places_ = index_select(places_, 0, numbers);
  some.positions_ = index_select(positions_, 0, numbers);
  return some;
}

}  // namespace ramet
