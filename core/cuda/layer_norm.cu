#include <ramet/core/kernels/layer_norm.h>
#include <ramet/core/cuda/normalization.cuh>
#include <ramet/core/cuda/rows.cuh>

namespace ramet::cuda {
namespace {

using kernels::Normalizer;

template <class T, int N>
using View = NormalizerView<T, N, Statistics::OfRows>;

template <class T, int N>
__global__ void layer_norm_kernel(Rows rows, T* y, View<T, N> view, ComputeType<T> eps, bool centered) {
  using Real = ComputeType<T>;
  const RowTeam<Real, N> team(rows);
  team.for_each_row([&](int64_t row, int64_t offset) {
    const T* x = view.input + offset;
    const Real mean = centered ? team.mean([&](int64_t c) { return load<N>(x + c); }) : 0;
    const Real variance = team.mean([&](int64_t c) {
      const auto deviation = load<N>(x + c) - mean;
      return deviation * deviation;
    });
    const Real inverse_std = 1 / std::sqrt(variance + eps);
    team.for_each_column([&](int64_t c) {
      store(y + offset + c,
            (load<N>(x + c) - mean) * inverse_std * load<N>(view.weight + c) + load<N>(view.bias + c));
    });
    if (!team.is_leader()) return;
    view.mean[row] = mean;
    view.inverse_std[row] = inverse_std;
  });
}

void layer_norm(const Tensor& y, const Tensor& x, const Normalizer& normalizer, double eps) {
  Queue& queue = Queue::of(x.device());
  const Rows rows = Rows::of(x, normalizer.weight.numel());
  visit_normalizer<Statistics::OfRows>(
      queue, x, normalizer, {y}, [&]<class T, int N>(const View<T, N>& view) {
        launch(queue, layer_norm_kernel<T, N>, rows.launch_shape(queue), rows, queue.use<T>(y), view,
               static_cast<ComputeType<T>>(eps), normalizer.centered);
      });
}

template <class T, int N>
__global__ void input_gradient_kernel(Rows rows, T* grad_x, const T* grad_y, View<T, N> view, bool centered) {
  using Real = ComputeType<T>;
  const RowTeam<Real, N> team(rows);
  team.for_each_row([&](int64_t row, int64_t offset) {
    const auto scaled_grad = [&](int64_t c) {
      return load<N>(grad_y + offset + c) * load<N>(view.weight + c);
    };
    const Real through_mean = centered ? team.mean(scaled_grad) : 0;
    const Real through_variance =
        team.mean([&](int64_t c) { return scaled_grad(c) * view.normalized(offset + c, row); });
    team.for_each_column([&](int64_t c) {
      const auto grad = scaled_grad(c) - through_mean - view.normalized(offset + c, row) * through_variance;
      store(grad_x + offset + c, grad * view.inverse_std[row]);
    });
  });
}

void input_gradient(const Tensor& grad_x, const Tensor& grad_y, const Tensor& x,
                    const Normalizer& normalizer) {
  Queue& queue = Queue::of(x.device());
  const Rows rows = Rows::of(x, normalizer.weight.numel());
  visit_normalizer<Statistics::OfRows>(
      queue, x, normalizer, {grad_x, grad_y}, [&]<class T, int N>(const View<T, N>& view) {
        launch(queue, input_gradient_kernel<T, N>, rows.launch_shape(queue), rows, queue.use<T>(grad_x),
               queue.use<T>(grad_y), view, normalizer.centered);
      });
}

RAMET_REGISTER_KERNEL(layer_norm, CUDA, layer_norm);
RAMET_REGISTER_KERNEL(layer_norm_parameter_gradients, CUDA, parameter_gradients<Statistics::OfRows>);
RAMET_REGISTER_KERNEL(layer_norm_input_gradient, CUDA, input_gradient);

}  // namespace
}  // namespace ramet::cuda
