// Pooling over channels-last images. A thread writes a few channels of one pixel, backward too: it collects
// from the windows that hold its pixel, so nothing is added atomically and the order is fixed.

#include <ramet/core/cuda/batch_norm.cuh>
#include <ramet/core/cuda/pool_windows.cuh>

namespace ramet::cuda {
namespace {

using kernels::BatchNormBackward;
using kernels::PoolGeometry;

/// Calls `body.template operator()<T, N, Winner>()`, like `visit_lanes`.
template <class Body>
void visit_pooling(const Tensor& winners, const Tensor& images, std::initializer_list<Tensor> tensors,
                   const Body& body) {
  if (winners.defined() && winners.dtype() != kUInt8)
    return visit_floating(images.dtype(), [&]<class T> { body.template operator()<T, 1, ComputeType<T>>(); });
  visit_lanes(images.dtype(), images.size(1), tensors,
              [&]<class T, int N> { body.template operator()<T, N, uint8_t>(); });
}

/// Without `statistics` it only pools.
template <class T, int N, class Winner, class Real = ComputeType<T>>
__global__ void __launch_bounds__(kBlockSize, 3)
    max_pool_kernel(Pooling pooling, T* y, Winner* winners, T* picked, const T* x,
                    StatisticsView<Real> statistics) {
  using V = Lanes<Real, N>;
  pooling.output.for_each<N>([&](int64_t offset, const Position& at) {
    const auto per_channel = [&](const Real* row) { return load<N>(row + at.channel); };
    const bool normalizes = statistics.rows != nullptr;
    const V scale = normalizes ? per_channel(statistics[kernels::kScale]) : V(1);
    V best(-std::numeric_limits<Real>::infinity());
    Lanes<int, N> winner(0);
    pooling.for_each_tap<N>(x, at, [&](const V& values, int number) {
      if (number == 0) best = values;
      RAMET_UNROLL for (int k = 0; k < N; ++k) {
        const bool wins = (values[k] - best[k]) * scale[k] > 0 || functors::is_nan(values[k]);
        best[k] = wins ? values[k] : best[k];
        winner[k] = wins ? number : winner[k];
      }
    });
    if (winners != nullptr) store(winners + offset, winner);
    if (picked != nullptr) store(picked + offset, best);
    if (normalizes) {
      best = Normalization<Real, N>(statistics, per_channel)(best);
      best = through_relu(best, best);
    }
    store(y + offset, best);
  });
}

void batch_norm_max_pool(const Tensor& y, const Tensor& winners, const Tensor& picked, const Tensor& x,
                         const Tensor& statistics, const PoolGeometry& geometry) {
  Queue& queue = Queue::of(x.device());
  visit_pooling(winners, x, {x}, [&]<class T, int N, class Winner> {
    launch(queue, max_pool_kernel<T, N, Winner>, {blocks_for(queue, y.numel() / N)},
           Pooling{Images(x), Images(y), geometry}, queue.use<T>(y), queue.use<Winner>(winners),
           queue.use<T>(picked), queue.use<T>(x), StatisticsView<ComputeType<T>>(queue, statistics));
  });
}

void max_pool(const Tensor& y, const Tensor& winners, const Tensor& x, const PoolGeometry& geometry) {
  batch_norm_max_pool(y, winners, {}, x, {}, geometry);
}

template <class T, int N>
__global__ void avg_pool_kernel(Pooling pooling, T* y, const T* x) {
  using Real = ComputeType<T>;
  pooling.output.for_each<N>([&](int64_t offset, const Position& at) {
    Lanes<Real, N> total(0);
    const int64_t divisor = pooling.for_each_tap<N>(
        x, at, [&](const Lanes<Real, N>& values, int /*number*/) { total += values; });
    store(y + offset, total / static_cast<Real>(divisor));
  });
}

void avg_pool(const Tensor& y, const Tensor& x, const PoolGeometry& geometry) {
  Queue& queue = Queue::of(x.device());
  visit_lanes(x.dtype(), x.size(1), {x}, [&]<class T, int N> {
    launch(queue, avg_pool_kernel<T, N>, {blocks_for(queue, y.numel() / N)},
           Pooling{Images(x), Images(y), geometry}, queue.use<T>(y), queue.use<T>(x));
  });
}

/// Finding a pixel's windows costs more than reading them, so a thread takes that pixel of several images.
constexpr int kImagesTogether = 4;

/// Without `x` it does not go on through a batch norm.
template <class T, int N, class Winner, class Real = ComputeType<T>>
__global__ void __launch_bounds__(kBlockSize, 2)
    pool_backward_kernel(Pooling pooling, T* grad_x, const T* grad_y, const Winner* winners, const T* x,
                         BackwardView<Real> batch_norm) {
  using V = Lanes<Real, N>;
  Images stacks = pooling.input;
  stacks.count = ceil_div(stacks.count, kImagesTogether);
  stacks.for_each<N>([&](int64_t /*offset*/, Position at) {
    at.image *= kImagesTogether;
    const auto for_each_image = [&](const Images& images, const Position& first, const auto& body) {
      const int64_t offset = images.offset(first);
      RAMET_UNROLL for (int i = 0; i < kImagesTogether; ++i) {
        if (first.image + i < images.count) body(i, offset + i * images.image_size());
      }
    };
    std::array<Fetched<T, N>, kImagesTogether> inputs{};
    if (x != nullptr)
      for_each_image(pooling.input, at, [&](int i, int64_t offset) { inputs[i] = fetch<N>(x + offset); });

    std::array<V, kImagesTogether> totals{};
    pooling.for_each_window_of(at, [&](const Position& output, int number, int64_t divisor) {
      std::array<Fetched<T, N>, kImagesTogether> grads{};
      std::array<Fetched<Winner, N>, kImagesTogether> numbers{};
      for_each_image(pooling.output, output, [&](int i, int64_t offset) {
        grads[i] = fetch<N>(grad_y + offset);
        if (winners != nullptr) numbers[i] = fetch<N>(winners + offset);
      });
      if (winners == nullptr) {
        const Real share = 1 / static_cast<Real>(divisor);
        RAMET_UNROLL for (int i = 0; i < kImagesTogether; ++i) totals[i] += grads[i].lanes() * share;
        return;
      }
      RAMET_UNROLL for (int i = 0; i < kImagesTogether; ++i) {
        const V grad = grads[i].lanes();
        const Lanes<int, N> winner = numbers[i].template lanes<int>();
        totals[i] =
            V::from([&](int k) { return winner[k] == number ? totals[i][k] + grad[k] : totals[i][k]; });
      }
    });

    if (x != nullptr) {
      const InputGradient<Real, N> gradient(batch_norm,
                                            [&](const Real* row) { return load<N>(row + at.channel); });
      RAMET_UNROLL for (int i = 0; i < kImagesTogether; ++i) totals[i] =
          gradient(totals[i], inputs[i].lanes());
    }
    for_each_image(pooling.input, at,
                   [&](int i, int64_t offset) { store_at_once(grad_x + offset, totals[i]); });
  });
}

void batch_norm_max_pool_backward(const Tensor& grad_x, const Tensor& grad_y, const Tensor& winners,
                                  const PoolGeometry& geometry, const BatchNormBackward& backward) {
  Queue& queue = Queue::of(grad_x.device());
  const Images input(grad_x);
  visit_pooling(winners, grad_x, {grad_y, backward.x}, [&]<class T, int N, class Winner> {
    launch(queue, pool_backward_kernel<T, N, Winner>,
           {blocks_for(queue, ceil_div(input.count, kImagesTogether) * input.image_size() / N)},
           Pooling{input, Images(grad_y), geometry}, queue.use<T>(grad_x), queue.use<T>(grad_y),
           queue.use<Winner>(winners), queue.use<T>(backward.x),
           BackwardView<ComputeType<T>>(queue, backward));
  });
}

void pool_backward(const Tensor& grad_x, const Tensor& grad_y, const Tensor& winners,
                   const PoolGeometry& geometry) {
  batch_norm_max_pool_backward(grad_x, grad_y, winners, geometry, {});
}

RAMET_REGISTER_KERNEL(max_pool, CUDA, max_pool);
RAMET_REGISTER_KERNEL(avg_pool, CUDA, avg_pool);
RAMET_REGISTER_KERNEL(pool_backward, CUDA, pool_backward);
RAMET_REGISTER_KERNEL(batch_norm_max_pool, CUDA, batch_norm_max_pool);
RAMET_REGISTER_KERNEL(batch_norm_max_pool_backward, CUDA, batch_norm_max_pool_backward);

}  // namespace
}  // namespace ramet::cuda
