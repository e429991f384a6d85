#pragma once

#include <ramet/core/cuda/channel_sweep.cuh>

namespace ramet::cuda {

/// Two sums for each channel, in a fixed order. Each block of a sweep writes parts of them, and a warp of a
/// later kernel adds up those of one channel.
class ChannelSums {
 public:
  struct alignas(kAccessBytes) Pair {
    double first;
    double second;
  };

  /// Narrow tiles make for few parts. This is still 256 bytes of bfloat16 in a row.
  static constexpr int kWidestTile = 16;
  static constexpr size_t kSharedBytes = size_t{kBlockSize} * kGroup * sizeof(Pair);

  static int64_t scratch_bytes(const Sweep& sweep) {
    return int64_t{sweep.period} * kGroup * sweep.chunks * int64_t{sizeof(Pair)};
  }
  ChannelSums(const Sweep& sweep, void* scratch)
      : sweep_(sweep),
        parts_(static_cast<Pair*>(scratch)),
        repeats_(static_cast<unsigned>(int64_t{sweep.period} * kGroup / sweep.channels)) {}

  __host__ __device__ const Sweep& sweep() const { return sweep_; }
  int64_t adding_blocks() const { return ceil_div(sweep_.channels, kBlockSize / kWarpSize); }

  /// Every thread of a sweep calls this, last of all.
  template <class V>
  __device__ void write_parts(const Lanes<V, kGroup>& first, const Lanes<V, kGroup>& second) const {
    Pair* of_threads = shared_memory<Pair>();
    RAMET_UNROLL for (int k = 0; k < kGroup; ++k)
        of_threads[k * kBlockSize + threadIdx.x] = {first[k], second[k]};
    __syncthreads();
    const unsigned lane = threadIdx.x / sweep_.width;
    const unsigned across = threadIdx.x % sweep_.width;
    const unsigned column = blockIdx.x % sweep_.tiles * sweep_.width + across;
    if (lane >= kGroup || column >= sweep_.period) return;
    const Pair part =
        added(of_threads + lane * kBlockSize, across, sweep_.depth * sweep_.width, sweep_.width);
    const int64_t position = int64_t{column} * kGroup + lane;
    const int64_t run = position % sweep_.channels * repeats_ + position / sweep_.channels;
    parts_[run * sweep_.chunks + blockIdx.x / sweep_.tiles] = part;
  }

  /// In a kernel of `adding_blocks()`: one thread calls `finish(channel, sums)` for each channel.
  template <class Finish>
  __device__ void add_up(const Finish& finish) const {
    const int64_t channel = (int64_t{blockIdx.x} * kBlockSize + threadIdx.x) / kWarpSize;
    if (channel >= sweep_.channels) return;
    const unsigned count = repeats_ * sweep_.chunks;
    Pair total = added(parts_ + channel * count, threadIdx.x % kWarpSize, count, kWarpSize);
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      total.first += __shfl_xor_sync(0xFFFFFFFFU, total.first, distance);
      total.second += __shfl_xor_sync(0xFFFFFFFFU, total.second, distance);
    }
    if (threadIdx.x % kWarpSize == 0) finish(channel, total);
  }

 private:
  __device__ static Pair added(const Pair* pairs, unsigned first, unsigned end, unsigned step) {
    constexpr unsigned kAhead = 10;
    Pair total{};
    for (; first < end; first += kAhead * step) {
      std::array<Pair, kAhead> terms{};
      RAMET_UNROLL for (unsigned i = 0; i < kAhead; ++i) {
        if (first + i * step < end) terms[i] = pairs[first + i * step];
      }
      RAMET_UNROLL for (const Pair& term : terms)
          total = {total.first + term.first, total.second + term.second};
    }
    return total;
  }

  Sweep sweep_;
  Pair* parts_;
  unsigned repeats_;  // Of each channel in a period.
};

}  // namespace ramet::cuda
