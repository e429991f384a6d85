#include <ramet/core/check.h>
#include <ramet/core/random.h>
#include <ramet/data/sampler.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

namespace ramet::data {

namespace {

/// A random order of [0, size) whose entries are computed one at a time, so that no epoch starts with a
/// shuffle and no table grows with the data. A Feistel network permutes the numbers below a power of two, and
/// is applied again while its result is out of range.
class Permutation {
 public:
  Permutation(uint64_t size, uint64_t key) : size_(size) {
    const int bits = std::max<int>(std::bit_width(size - 1), kFewestBits);
    low_bits_ = bits / 2;
    high_bits_ = bits - low_bits_;
    Generator generator(key);
    for (uint64_t& round_key : round_keys_) round_key = generator.next_uint64();
  }

  int64_t operator()(uint64_t position) const {
    do {
      position = scramble(position);
    } while (position >= size_);
    return static_cast<int64_t>(position);
  }

 private:
  /// Narrower networks favour some orders.
  static constexpr int kFewestBits = 6;
  static constexpr size_t kRounds = 8;

  /// The top `bits` of a multiplicative hash.
  static uint64_t hash(uint64_t value, int bits) {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    value *= kGoldenRatio;
    return ((value ^ (value >> 32)) * kGoldenRatio) >> (64 - bits);
  }

  uint64_t scramble(uint64_t value) const {
    uint64_t high = value >> low_bits_;
    uint64_t low = value - (high << low_bits_);
    for (size_t round = 0; round < kRounds; round += 2) {
      high ^= hash(low + round_keys_[round], high_bits_);
      low ^= hash(high + round_keys_[round + 1], low_bits_);
    }
    return (high << low_bits_) | low;
  }

  uint64_t size_;
  int low_bits_ = 0;
  int high_bits_ = 0;
  std::array<uint64_t, kRounds> round_keys_{};
};

}  // namespace

Sampler::Sampler(int64_t dataset_size, const SamplerOptions& options)
    : dataset_size_(dataset_size), options_(options) {
  RAMET_CHECK(dataset_size > 0, "Sampler: the dataset has no samples");
  RAMET_CHECK(options.batch_size > 0, "Sampler: batch_size must be at least 1, not {}", options.batch_size);
  const int64_t full_batches = dataset_size / options.batch_size;
  const int64_t rest = dataset_size % options.batch_size;
  const bool rest_joins = options.join_lone_sample && rest == 1 && full_batches > 0;
  steps_per_epoch_ = full_batches + (rest > 0 && !rest_joins ? 1 : 0);
}

int64_t Sampler::batch_size(int64_t step) const {
  RAMET_CHECK(step >= 0, "Sampler: steps count from 0, so there is no step {}", step);
  const int64_t in_epoch = step % steps_per_epoch_;
  const bool is_last = in_epoch == steps_per_epoch_ - 1;
  return is_last ? dataset_size_ - in_epoch * options_.batch_size : options_.batch_size;
}

std::vector<int64_t> Sampler::indices(int64_t step, Range samples) const {
  RAMET_CHECK(samples.fits_in(batch_size(step)), "Sampler: {} samples from {} on do not fit in a batch of {}",
              samples.count, samples.first, batch_size(step));
  std::vector<int64_t> result(samples.count);
  std::iota(result.begin(), result.end(), step % steps_per_epoch_ * options_.batch_size + samples.first);
  if (options_.shuffle) {
    const Permutation order(dataset_size_, derive_key(derive_key(options_.seed, "shuffle"), epoch(step)));
    std::ranges::transform(result, result.begin(), order);
  }
  return result;
}

uint64_t Sampler::random_key(int64_t step) const {
  return derive_key(derive_key(options_.seed, "augment"), step);
}

}  // namespace ramet::data
