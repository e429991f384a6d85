// Pooling over channels-last images. A thread writes a few channels of one pixel, backward too: it collects
// from the windows that hold its pixel, so nothing is added atomically and the order is fixed.

#include <ramet/core/kernels/pooling.h>
#include <ramet/core/cuda/lanes.cuh>

namespace ramet::cuda {
namespace {

using kernels::PoolAxis;
using kernels::PoolGeometry;
using kernels::PoolWindow;

struct Position {
  int64_t image;
  int64_t row;
  int64_t column;
  int64_t channel;
};

struct Images {
  explicit Images(const Tensor& tensor)
      : count(tensor.size(0)), height(tensor.size(2)), width(tensor.size(3)), channels(tensor.size(1)) {}

  __device__ int64_t offset(const Position& at) const {
    return ((at.image * height + at.row) * width + at.column) * channels + at.channel;
  }
  /// Calls `body(offset, position)` for this thread's groups of `N` channels.
  template <int N, class Body>
  __device__ void for_each(const Body& body) const {
    for_each_item(count * height * width * channels / N, [&](int64_t group) {
      const int64_t pixel = group * N / channels;
      const int64_t line = pixel / width;
      body(group * N,
           Position{line / height, line % height, pixel - line * width, group * N - pixel * channels});
    });
  }

  int64_t count;
  int64_t height;
  int64_t width;
  int64_t channels;
};

struct Pooling {
  Images input;
  Images output;
  PoolGeometry geometry;

  /// Calls `body(offset)` for the taps of an output, in the order of their numbers. Returns an average's
  /// divisor.
  template <class Body>
  __device__ int64_t for_each_tap(const Position& at, const Body& body) const {
    const PoolWindow rows = geometry.height.window(at.row);
    const PoolWindow columns = geometry.width.window(at.column);
    for (int64_t i = 0; i < rows.count; ++i) {
      for (int64_t j = 0; j < columns.count; ++j) {
        body(input.offset({at.image, rows.first + i * geometry.height.dilation,
                           columns.first + j * geometry.width.dilation, at.channel}));
      }
    }
    return rows.divisor * columns.divisor;
  }
};

template <class T, int N>
__global__ void max_pool_kernel(Pooling pooling, T* y, ComputeType<T>* winners, const T* x) {
  using Real = ComputeType<T>;
  pooling.output.for_each<N>([&](int64_t offset, const Position& at) {
    Lanes<Real, N> best(-std::numeric_limits<Real>::infinity());
    Lanes<Real, N> winner(0);
    Real number = 0;
    pooling.for_each_tap(at, [&](int64_t tap) {
      const auto values = load<N>(x + tap);
      RAMET_UNROLL for (int k = 0; k < N; ++k) {
        if (values[k] > best[k] || functors::is_nan(values[k])) {
          best[k] = values[k];
          winner[k] = number;
        }
      }
      ++number;
    });
    store(y + offset, best);
    if (winners != nullptr) store(winners + offset, winner);
  });
}

void max_pool(const Tensor& y, const Tensor& winners, const Tensor& x, const PoolGeometry& geometry) {
  Queue& queue = Queue::of(x.device());
  visit_lanes(x.dtype(), x.size(1), {y, winners, x}, [&]<class T, int N> {
    launch(queue, max_pool_kernel<T, N>, {blocks_for(queue, y.numel() / N)},
           Pooling{Images(x), Images(y), geometry}, queue.use<T>(y), queue.use<ComputeType<T>>(winners),
           queue.use<T>(x));
  });
}

template <class T, int N>
__global__ void avg_pool_kernel(Pooling pooling, T* y, const T* x) {
  using Real = ComputeType<T>;
  pooling.output.for_each<N>([&](int64_t offset, const Position& at) {
    Lanes<Real, N> total(0);
    const int64_t divisor = pooling.for_each_tap(at, [&](int64_t tap) { total += load<N>(x + tap); });
    store(y + offset, total / static_cast<Real>(divisor));
  });
}

void avg_pool(const Tensor& y, const Tensor& x, const PoolGeometry& geometry) {
  Queue& queue = Queue::of(x.device());
  visit_lanes(x.dtype(), x.size(1), {y, x}, [&]<class T, int N> {
    launch(queue, avg_pool_kernel<T, N>, {blocks_for(queue, y.numel() / N)},
           Pooling{Images(x), Images(y), geometry}, queue.use<T>(y), queue.use<T>(x));
  });
}

/// Calls `body(output, window, tap)` for each output whose window has the input `position` as a tap.
template <class Body>
__device__ void for_each_window_of(const PoolAxis& axis, int64_t position, const Body& body) {
  const bool adaptive = axis.kernel == 0;
  const int64_t reach = (axis.kernel - 1) * axis.dilation;
  const int64_t first = adaptive
                            ? position * axis.output / axis.input
                            : ceil_div(std::max<int64_t>(position + axis.padding - reach, 0), axis.stride);
  const int64_t end = adaptive ? ceil_div((position + 1) * axis.output, axis.input)
                               : (position + axis.padding) / axis.stride + 1;
  for (int64_t output = first; output < end && output < axis.output; ++output) {
    const PoolWindow window = axis.window(output);
    const int64_t distance = position - window.first;
    if (distance % axis.dilation == 0) body(output, window, distance / axis.dilation);
  }
}

template <class T, int N>
__global__ void pool_backward_kernel(Pooling pooling, T* grad_x, const T* grad_y,
                                     const ComputeType<T>* winners) {
  using Real = ComputeType<T>;
  using V = Lanes<Real, N>;
  pooling.input.for_each<N>([&](int64_t offset, const Position& at) {
    V total(0);
    for_each_window_of(pooling.geometry.height, at.row, [&](int64_t row, const PoolWindow& rows, int64_t i) {
      for_each_window_of(pooling.geometry.width, at.column,
                         [&](int64_t column, const PoolWindow& columns, int64_t j) {
                           const int64_t source = pooling.output.offset({at.image, row, column, at.channel});
                           const V grad = load<N>(grad_y + source);
                           if (winners == nullptr)
                             return total += grad / static_cast<Real>(rows.divisor * columns.divisor);
                           const V winner = load<N>(winners + source);
                           const auto number = static_cast<Real>(i * columns.count + j);
                           total += V::from([&](int k) { return winner[k] == number ? grad[k] : 0; });
                         });
    });
    store(grad_x + offset, total);
  });
}

void pool_backward(const Tensor& grad_x, const Tensor& grad_y, const Tensor& winners,
                   const PoolGeometry& geometry) {
  Queue& queue = Queue::of(grad_x.device());
  visit_lanes(grad_x.dtype(), grad_x.size(1), {grad_x, grad_y, winners}, [&]<class T, int N> {
    launch(queue, pool_backward_kernel<T, N>, {blocks_for(queue, grad_x.numel() / N)},
           Pooling{Images(grad_x), Images(grad_y), geometry}, queue.use<T>(grad_x), queue.use<T>(grad_y),
           queue.use<ComputeType<T>>(winners));
  });
}

RAMET_REGISTER_KERNEL(max_pool, CUDA, max_pool);
RAMET_REGISTER_KERNEL(avg_pool, CUDA, avg_pool);
RAMET_REGISTER_KERNEL(pool_backward, CUDA, pool_backward);

}  // namespace
}  // namespace ramet::cuda
