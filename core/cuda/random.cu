#include <ramet/core/kernels/random.h>
#include <ramet/core/cuda/lanes.cuh>

namespace ramet::cuda {
namespace {

using kernels::convert;
using kernels::Distribution;

template <class T>
__global__ void integers_kernel(T* out, int64_t count, RandomStream stream, uint64_t low, uint64_t high) {
  for_each_item(count, [&](int64_t i) {
    out[i] = convert<T>(static_cast<int64_t>(
        low + kernels::integer_below(stream.current_key(), stream.offset + i, high - low)));
  });
}

template <class T, class Real>
__global__ void reals_kernel(T* out, int64_t count, RandomStream stream, bool normal, Real first,
                             Real second) {
  for_each_item(count, [&](int64_t i) {
    const uint64_t index = stream.offset + i;
    const PhiloxBlock block = philox(stream.current_key(), index / 4);
    const auto lane = static_cast<int>(index % 4);
    out[i] = normal ? convert<T>(first + second * kernels::standard_normal<Real>(block, lane))
                    : kernels::uniform_between<T>(first, second, block.words[lane]);
  });
}

void random(const Tensor& out, RandomStream stream, const Distribution& distribution) {
  Queue& queue = Queue::of(out.device());
  const LaunchShape shape{blocks_for(queue, out.numel())};
  if (distribution.kind == Distribution::Kind::Integer) {
    return visit_dtype(out.dtype(), [&]<class T> {
      launch(queue, integers_kernel<T>, shape, queue.use<T>(out), out.numel(), stream,
             distribution.first.to<uint64_t>(), distribution.second.to<uint64_t>());
    });
  }
  visit_floating(out.dtype(), [&]<class T> {
    using Real = ComputeType<T>;
    launch(queue, reals_kernel<T, Real>, shape, queue.use<T>(out), out.numel(), stream,
           distribution.kind == Distribution::Kind::Normal, distribution.first.to<Real>(),
           distribution.second.to<Real>());
  });
}

/// With more than one lane, each group starts a Philox block.
template <class T, int N>
__global__ void dropout_kernel(T* out, const T* x, int64_t groups, RandomStream stream, uint64_t threshold,
                               ComputeType<T> scale, const int64_t* places, int64_t row_size) {
  using V = Lanes<ComputeType<T>, N>;
  for_each_item(groups, [&](int64_t group) {
    uint64_t index = stream.offset + group * N;
    if (places != nullptr) {
      const int64_t row = group * N / row_size;
      index += (places[row] - row) * row_size;
    }
    PhiloxBlock block{};
    const V factors = V::from([&](int k) {
      if (k % 4 == 0) block = philox(stream.current_key(), (index + k) / 4);
      return block.words[N == 1 ? static_cast<int>(index % 4) : k % 4] >= threshold ? scale : 0;
    });
    store(out + group * N, load<N>(x + group * N) * factors);
  });
}

void dropout(const Tensor& out, const Tensor& x, RandomStream stream, double p, const Tensor& places) {
  Queue& queue = Queue::of(out.device());
  const int64_t row_size = places.defined() ? x.numel() / places.numel() : x.numel();
  visit_lanes(x.dtype(), stream.offset % 4 == 0 ? row_size : 1, {out, x}, [&]<class T, int N> {
    launch(queue, dropout_kernel<T, N>, {blocks_for(queue, x.numel() / N)}, queue.use<T>(out),
           queue.use<T>(x), x.numel() / N, stream, kernels::drop_threshold(p),
           static_cast<ComputeType<T>>(p < 1 ? 1 / (1 - p) : 0), queue.use<const int64_t>(places), row_size);
  });
}

RAMET_REGISTER_KERNEL(random, CUDA, random);
RAMET_REGISTER_KERNEL(dropout, CUDA, dropout);

}  // namespace
}  // namespace ramet::cuda
