#pragma once

// A pass over a dense [rows, channels] tensor in groups of 8 elements, whatever the number of channels. After
// `period` groups, the channels line up with the groups again. A thread takes one group of every so many
// periods, so it meets the same 8 channels throughout, and keeps their numbers in registers.
//
// All blocks fit on the GPU at once and cross the tensor side by side. A pass that starts where the last one
// ended therefore finds its first part in the L2 cache.

#include <ramet/core/cuda/fetched.cuh>

#include <numeric>

namespace ramet::cuda {

inline constexpr int kGroup = 8;
/// For the `__launch_bounds__` of a kernel that sweeps.
inline constexpr int kSweepBlocksPerMultiprocessor = 2;

template <class T>
using GroupLanes = Lanes<ComputeType<T>, kGroup>;

struct WholeGroup {
  int64_t index;

  __device__ static bool has(int /*lane*/) { return true; }
  template <class T>
  __device__ Fetched<T, kGroup> read(const T* tensor) const {
    return fetch<kGroup>(tensor + index * kGroup);
  }
  template <class T>
  __device__ void write(T* tensor, const GroupLanes<T>& lanes) const {
    store(tensor + index * kGroup, lanes);
  }
};

/// The tensor's last `count` elements. The missing ones read as zero.
struct ShortGroup {
  int64_t index;
  int count;

  __device__ bool has(int lane) const { return lane < count; }
  template <class T>
  __device__ Fetched<T, kGroup> read(const T* tensor) const {
    Stored<T, kGroup> stored{};
    RAMET_UNROLL for (int k = 0; k < kGroup; ++k) {
      if (has(k)) stored.elements[k] = tensor[index * kGroup + k];
    }
    return std::bit_cast<Fetched<T, kGroup>>(stored);
  }
  template <class T>
  __device__ void write(T* tensor, const GroupLanes<T>& lanes) const {
    RAMET_UNROLL for (int k = 0; k < kGroup; ++k) {
      if (has(k)) tensor[index * kGroup + k] = kernels::convert<T>(lanes[k]);
    }
  }
};

/// A period is cut into `tiles` of `width` groups. A block takes one tile of `depth` periods at a time, and
/// `chunks` blocks share a tile.
struct Sweep {
  int64_t elements;
  unsigned channels;
  unsigned period;
  unsigned tiles;
  unsigned width;
  unsigned depth;
  unsigned chunks;

  Sweep(const Queue& queue, const Tensor& tensor, int widest_tile)
      : elements(tensor.numel()),
        channels(static_cast<unsigned>(tensor.size(1))),
        period(channels / std::gcd(channels, unsigned{kGroup})),
        tiles(static_cast<unsigned>(ceil_div(period, widest_tile))),
        width(static_cast<unsigned>(ceil_div(period, tiles))),
        depth(kBlockSize / width) {
    constexpr int64_t kFewestSteps = 4;   // For a thread, to be worth starting.
    constexpr int64_t kMostSteps = 4096;  // For a thread, to add in float32.
    const int64_t steps = ceil_div(elements, int64_t{kGroup} * period * depth);
    const int64_t fitting = int64_t{queue.multiprocessors()} * kSweepBlocksPerMultiprocessor / tiles;
    chunks = static_cast<unsigned>(
        std::max(std::min(fitting, ceil_div(steps, kFewestSteps)), ceil_div(steps, kMostSteps)));
  }

  int64_t blocks() const { return int64_t{tiles} * chunks; }
};

enum class Direction : uint8_t { Forward, Backward };

/// One thread's part of a sweep.
class Walk {
 public:
  __device__ explicit Walk(const Sweep& sweep)
      : channels_(sweep.channels), stride_(int64_t{sweep.chunks} * sweep.depth * sweep.period) {
    const unsigned column = blockIdx.x % sweep.tiles * sweep.width + threadIdx.x % sweep.width;
    const unsigned rank = threadIdx.x / sweep.width;
    channel_ = static_cast<unsigned>(int64_t{column} * kGroup % channels_);
    first_ = (int64_t{blockIdx.x / sweep.tiles} * sweep.depth + rank) * sweep.period + column;
    const int64_t whole_groups = sweep.elements / kGroup;
    if (column >= sweep.period || rank >= sweep.depth || first_ > whole_groups) return;
    steps_ = static_cast<int>(ceil_div(whole_groups - first_, stride_));
    if (at(steps_) == whole_groups) rest_ = static_cast<int>(sweep.elements % kGroup);
  }

  /// The thread's 8 of `values`, which has one for each channel.
  template <class T>
  __device__ GroupLanes<T> per_channel(const T* values) const {
    if (channels_ % kGroup == 0) return load<kGroup>(values + channel_);
    return GroupLanes<T>::from(
        [&](int k) { return kernels::convert<ComputeType<T>>(values[(channel_ + k) % channels_]); });
  }

  __device__ int whole_groups() const { return steps_; }
  __device__ WholeGroup last_whole_group() const { return {at(steps_ - 1)}; }
  __device__ int elements_in(int lane) const { return steps_ + (lane < rest_ ? 1 : 0); }

  /// Calls `use(group, read(group))` for each group. It reads `Ahead` groups before it uses them.
  template <int Ahead, Direction Heading, class Read, class Use>
  __device__ void for_each(const Read& read, const Use& use) const {
    const int64_t step = Heading == Direction::Forward ? stride_ : -stride_;
    int64_t index = Heading == Direction::Forward ? first_ : at(steps_ - 1);
    for (int left = steps_; left > 0; left -= Ahead, index += Ahead * step) {
      std::array<decltype(read(WholeGroup{})), Ahead> pieces{};
      RAMET_UNROLL for (int i = 0; i < Ahead; ++i) {
        if (i < left) pieces[i] = read(WholeGroup{index + i * step});
      }
      RAMET_UNROLL for (int i = 0; i < Ahead; ++i) {
        if (i < left) use(WholeGroup{index + i * step}, pieces[i]);
      }
    }
    const ShortGroup last{at(steps_), rest_};
    if (rest_ > 0) use(last, read(last));
  }

 private:
  __device__ int64_t at(int step) const { return first_ + step * stride_; }

  unsigned channels_;
  unsigned channel_;
  int64_t stride_;
  int64_t first_;
  int steps_ = 0;
  int rest_ = 0;  // The size of the tensor's short group, if that is this thread's.
};

}  // namespace ramet::cuda
