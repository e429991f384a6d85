// A line is cut into chunks. One pass finds the total of each, the totals are scanned in the same way, and a
// second pass starts each chunk from the total of those before it.

#include <ramet/core/kernels/ordering.h>
#include <ramet/core/tensor_making.h>
#include <ramet/core/visit_dtype.h>
#include <ramet/core/cuda/launch.cuh>

#include <cstring>

namespace ramet::cuda {
namespace {

using kernels::ReducedShape;

// A state stands for a stretch of elements, and by default for none. `then` joins it with the next stretch.

template <class Total>
struct RunningSum {
  Total total = 0;

  template <class T>
  __device__ static RunningSum of(const T* /*factors*/, const T* terms, int64_t at) {
    return {static_cast<Total>(terms[at])};
  }
  __device__ RunningSum then(RunningSum later) const { return {total + later.total}; }
  __device__ Total value() const { return total; }
};

struct WrappingProduct {
  uint64_t total = 1;

  __device__ static WrappingProduct of(const int64_t* factors, const int64_t* /*terms*/, int64_t at) {
    return {static_cast<uint64_t>(factors[at])};
  }
  __device__ WrappingProduct then(WrappingProduct later) const { return {total * later.total}; }
  __device__ uint64_t value() const { return total; }
};

/// The exponent is kept apart, since a stretch's product may overflow although no running product does.
struct RunningProduct {
  double fraction = 1;
  int64_t exponent = 0;

  __device__ static RunningProduct scaled(double number, int64_t by_exponent) {
    int own = 0;
    const double rest = std::frexp(number, &own);
    return {rest, by_exponent + own};
  }
  template <class T>
  __device__ static RunningProduct of(const T* factors, const T* /*terms*/, int64_t at) {
    return scaled(factors[at], 0);
  }
  __device__ RunningProduct then(RunningProduct later) const {
    return scaled(fraction * later.fraction, exponent + later.exponent);
  }
  __device__ double times(double number) const {
    // Beyond these, any result is zero or infinite.
    const int64_t bounded = exponent < -4096 ? -4096 : (exponent > 4096 ? 4096 : exponent);
    return std::ldexp(fraction * number, static_cast<int>(bounded));
  }
  __device__ double value() const { return times(1); }
};

/// The map from y to factor * y + term.
struct Recurrence {
  RunningProduct factor = {};
  double term = 0;

  template <class T>
  __device__ static Recurrence of(const T* factors, const T* terms, int64_t at) {
    return {RunningProduct::of(factors, terms, at), terms[at]};
  }
  __device__ Recurrence then(Recurrence later) const {
    if (later.factor.fraction == 0) return later;
    return {factor.fraction == 0 ? factor : factor.then(later.factor), later.factor.times(term) + later.term};
  }
  __device__ double value() const { return term; }
};

template <class State, class T>
struct ScanElements {
  T* out;
  const T* factors;
  const T* terms;

  __device__ State read(int64_t at) const { return State::of(factors, terms, at); }
  __device__ void write(int64_t at, State state) const { out[at] = static_cast<T>(state.value()); }
};

template <class State>
struct ChunkTotals {
  State* states;

  __device__ State read(int64_t at) const { return states[at]; }
  __device__ void write(int64_t at, State state) const { states[at] = state; }
};

/// Passes a state between the lanes of a warp, one word at a time.
template <class State, class Shuffle>
__device__ State shuffled_state(State state, const Shuffle& shuffle) {
  std::array<uint64_t, sizeof(State) / sizeof(uint64_t)> words;
  memcpy(words.data(), &state, sizeof(State));
  for (uint64_t& word : words) word = shuffle(word);
  memcpy(static_cast<void*>(&state), words.data(), sizeof(State));
  return state;
}

/// How many elements of a chunk each of its threads takes.
constexpr int64_t kScanSteps = 32;

/// `kWidth` threads share a chunk. They write only its total if there are `totals`, and else its results.
/// Like `totals`, `scanned_totals` are [outer, chunks, inner].
template <int kWidth, class State, class Elements>
__global__ void scan_chunks_kernel(Elements elements, ReducedShape shape, bool reverse, State* totals,
                                   const State* scanned_totals) {
  constexpr int64_t kChunk = kWidth * kScanSteps;
  const int64_t chunks = ceil_div(shape.extent, kChunk);
  for_each_item(shape.outer * chunks * shape.inner * kWidth, [&](int64_t item) {
    const auto lane = static_cast<int>(item % kWidth);
    const int64_t slot = item / kWidth;
    const int64_t line = slot / shape.inner / chunks * shape.extent * shape.inner + slot % shape.inner;
    const int64_t begin = slot / shape.inner % chunks * kChunk;
    const int64_t end = std::min(begin + kChunk, shape.extent);
    State so_far = scanned_totals != nullptr && begin > 0 ? scanned_totals[slot - shape.inner] : State();
    for (int64_t first = begin; first < end; first += kWidth) {
      const int64_t i = first + lane;
      const int64_t at = line + (reverse ? shape.extent - 1 - i : i) * shape.inner;
      State own = i < end ? elements.read(at) : State();
      for (int distance = 1; distance < kWidth; distance *= 2) {
        const State earlier =
            shuffled_state(own, [&](uint64_t word) { return __shfl_up_sync(0xFFFFFFFFU, word, distance); });
        if (lane >= distance) own = earlier.then(own);
      }
      so_far = so_far.then(own);
      if (totals == nullptr && i < end) elements.write(at, so_far);
      if (kWidth > 1) {
        so_far =
            shuffled_state(so_far, [](uint64_t word) { return __shfl_sync(0xFFFFFFFFU, word, kWidth - 1); });
      }
    }
    if (totals != nullptr && lane == 0) totals[slot] = so_far;
  });
}

template <class State, class Elements>
void scan_in_chunks(Queue& queue, const Elements& elements, ReducedShape shape, bool reverse) {
  // Neighbouring threads read neighbouring elements: of one line, or else of several.
  const int width = shape.inner == 1 && shape.extent > kScanSteps ? kWarpSize : 1;
  const auto kernel =
      width == 1 ? scan_chunks_kernel<1, State, Elements> : scan_chunks_kernel<kWarpSize, State, Elements>;
  const ReducedShape chunks{shape.outer, ceil_div(shape.extent, width * kScanSteps), shape.inner};
  const int64_t count = chunks.outer * chunks.extent * chunks.inner;
  const LaunchShape grid{blocks_for(queue, count * width)};
  State* const none = nullptr;
  if (chunks.extent <= 1) return launch(queue, kernel, grid, elements, shape, reverse, none, none);

  const Tensor memory = empty_strided(count * int64_t{sizeof(State)}, 1, {kUInt8, queue.device()});
  auto* totals = queue.use<State>(memory);
  launch(queue, kernel, grid, elements, shape, reverse, totals, none);
  scan_in_chunks<State>(queue, ChunkTotals<State>{totals}, chunks, /*reverse=*/false);
  launch(queue, kernel, grid, elements, shape, reverse, none, totals);
}

void scan(const Tensor& out, const Tensor& factors, const Tensor& terms, ReducedShape shape, bool reverse) {
  Queue& queue = Queue::of(out.device());
  visit_compute(out.dtype(), [&]<class T> {
    const auto run = [&]<class State>(State /*none*/) {
      const ScanElements<State, T> elements{queue.use<T>(out), queue.use<T>(factors), queue.use<T>(terms)};
      scan_in_chunks<State>(queue, elements, shape, reverse);
    };
    if constexpr (std::is_integral_v<T>) {
      factors.defined() ? run(WrappingProduct()) : run(RunningSum<uint64_t>());
    } else {
      if (!factors.defined()) return run(RunningSum<double>());
      terms.defined() ? run(Recurrence()) : run(RunningProduct());
    }
  });
}

RAMET_REGISTER_KERNEL(scan, CUDA, scan);

}  // namespace
}  // namespace ramet::cuda
