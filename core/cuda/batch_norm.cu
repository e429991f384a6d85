#include <ramet/core/kernels/batch_norm.h>
#include <ramet/core/cuda/normalization.cuh>

namespace ramet::cuda {
namespace {

using kernels::Normalizer;

template <class T, int N>
using View = NormalizerView<T, N, Statistics::OfColumns>;

/// One pass of sums and squares is accurate if it measures from near the values. So a thread measures from
/// its first value, and then moves its sums, in float64, to the column's first.
template <class T, int N>
struct Moments : TwoSums {
  using Real = ComputeType<T>;
  using V = Lanes<Real, N>;
  using Wide = Lanes<double, N>;

  const T* x;
  Real* mean;
  Real* variance;
  double rows;

  __device__ static Wide widened(const V& lanes) {
    return Wide::from([&](int k) { return lanes[k]; });
  }
  __device__ std::array<Total, N> reduce(const Strand& strand) const {
    if (strand.empty()) return {};
    const V origin = load<N>(x + strand.top + strand.first_row * strand.inner);
    V sums(0);
    V squares(0);
    strand.for_each([&](int64_t offset, int64_t /*row*/) {
      const V deviation = load<N>(x + offset) - origin;
      sums += deviation;
      squares += deviation * deviation;
    });
    const auto count = static_cast<double>(ceil_div(strand.end_row - strand.first_row, strand.step));
    const Wide move = widened(origin) - widened(load<N>(x + strand.top));
    const Wide moved_sums = widened(sums) + count * move;
    return totals(moved_sums, widened(squares) + move * (widened(sums) + moved_sums));
  }
  __device__ void finish(int64_t column, Total total) const {
    const double offset = total.first / rows;
    mean[column] = static_cast<Real>(kernels::convert<double>(x[column]) + offset);
    variance[column] = static_cast<Real>(std::max(total.second / rows - offset * offset, 0.0));
  }
};

void column_moments(const Tensor& mean, const Tensor& variance, const Tensor& x) {
  if (x.numel() == 0) return;
  Queue& queue = Queue::of(x.device());
  const int64_t columns = mean.numel();
  const int64_t rows = x.numel() / columns;
  visit_lanes(x.dtype(), columns, {x}, [&]<class T, int N> {
    using Real = ComputeType<T>;
    reduce<N>(queue, {.extent = rows, .inner = columns},
              Moments<T, N>{{},
                            queue.use<T>(x),
                            queue.use<Real>(mean),
                            queue.use<Real>(variance),
                            static_cast<double>(rows)});
  });
}

template <class T, int N>
__global__ void batch_norm_kernel(int64_t count, int64_t columns, T* y, View<T, N> view) {
  for_each_item(count / N, [&](int64_t group) {
    const int64_t offset = group * N;
    const int64_t c = offset % columns;
    store(y + offset, view.normalized(offset, c) * load<N>(view.weight + c) + load<N>(view.bias + c));
  });
}

void batch_norm(const Tensor& y, const Tensor& x, const Normalizer& normalizer) {
  Queue& queue = Queue::of(x.device());
  visit_normalizer<Statistics::OfColumns>(
      queue, x, normalizer, {y}, [&]<class T, int N>(const View<T, N>& view) {
        launch(queue, batch_norm_kernel<T, N>, {blocks_for(queue, x.numel() / N)}, x.numel(),
               normalizer.weight.numel(), queue.use<T>(y), view);
      });
}

template <class T, int N, class Real>
__global__ void input_gradient_kernel(int64_t count, int64_t columns, T* grad_x, const T* grad_y,
                                      View<T, N> view, const Real* grad_weight, const Real* grad_bias,
                                      Real share) {
  for_each_item(count / N, [&](int64_t group) {
    const int64_t offset = group * N;
    const int64_t c = offset % columns;
    const auto through_statistics =
        load<N>(grad_bias + c) + view.normalized(offset, c) * load<N>(grad_weight + c);
    const auto grad = load<N>(grad_y + offset) - share * through_statistics;
    store(grad_x + offset, grad * load<N>(view.inverse_std + c) * load<N>(view.weight + c));
  });
}

void input_gradient(const Tensor& grad_x, const Tensor& grad_y, const Tensor& x, const Normalizer& normalizer,
                    const Tensor& grad_weight, const Tensor& grad_bias, double share) {
  Queue& queue = Queue::of(x.device());
  visit_normalizer<Statistics::OfColumns>(
      queue, x, normalizer, {grad_x, grad_y, grad_weight, grad_bias},
      [&]<class T, int N>(const View<T, N>& view) {
        using Real = ComputeType<T>;
        launch(queue, input_gradient_kernel<T, N, Real>, {blocks_for(queue, x.numel() / N)}, x.numel(),
               grad_weight.numel(), queue.use<T>(grad_x), queue.use<T>(grad_y), view,
               queue.use<Real>(grad_weight), queue.use<Real>(grad_bias), static_cast<Real>(share));
      });
}

RAMET_REGISTER_KERNEL(column_moments, CUDA, column_moments);
RAMET_REGISTER_KERNEL(batch_norm, CUDA, batch_norm);
RAMET_REGISTER_KERNEL(batch_norm_parameter_gradients, CUDA, parameter_gradients<Statistics::OfColumns>);
RAMET_REGISTER_KERNEL(batch_norm_input_gradient, CUDA, input_gradient);

}  // namespace
}  // namespace ramet::cuda
