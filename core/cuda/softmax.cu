#include <ramet/core/kernels/reductions.h>
#include <ramet/core/cuda/rows.cuh>

namespace ramet::cuda {
namespace {

/// Subtracting the largest value first keeps the exponentials in range.
template <class Real>
struct RowNormalizer {
  Real shift;
  Real total;  // Of exp(x - shift).
};

template <class T, class Real, int N>
__device__ RowNormalizer<Real> normalizer_of(const RowTeam<Real, N>& team, const T* row) {
  const Real largest = team.max([&](int64_t c) { return load<N>(row + c); });
  const Real shift = largest == -std::numeric_limits<Real>::infinity() ? 0 : largest;
  return {shift, team.sum([&](int64_t c) { return (load<N>(row + c) - shift).exp(); })};
}

template <class T, int N>
__global__ void softmax_kernel(Rows rows, T* y, const T* x, bool log) {
  using Real = ComputeType<T>;
  const RowTeam<Real, N> team(rows);
  team.for_each_row([&](int64_t /*row*/, int64_t offset) {
    const RowNormalizer<Real> normalizer = normalizer_of(team, x + offset);
    const Real total = normalizer.total == 0 ? 1 : normalizer.total;  // A fully masked row.
    const Real correction = log ? std::log(total) : 1 / total;
    team.for_each_column([&](int64_t c) {
      const auto shifted = load<N>(x + offset + c) - normalizer.shift;
      store(y + offset + c, log ? shifted - correction : shifted.exp() * correction);
    });
  });
}

void softmax(const Tensor& y, const Tensor& x, bool log) {
  Queue& queue = Queue::of(x.device());
  const Rows rows = Rows::of(x, x.size(-1));
  visit_lanes(x.dtype(), rows.columns, {y, x}, [&]<class T, int N> {
    launch(queue, softmax_kernel<T, N>, rows.launch_shape(queue), rows, queue.use<T>(y), queue.use<T>(x),
           log);
  });
}

template <class T, int N>
__global__ void softmax_backward_kernel(Rows rows, T* grad_x, const T* grad_y, const T* y, bool log) {
  const RowTeam<ComputeType<T>, N> team(rows);
  team.for_each_row([&](int64_t /*row*/, int64_t offset) {
    const auto total = team.sum([&](int64_t c) {
      const auto grad = load<N>(grad_y + offset + c);
      return log ? grad : grad * load<N>(y + offset + c);
    });
    team.for_each_column([&](int64_t c) {
      const auto grad = load<N>(grad_y + offset + c);
      const auto result = load<N>(y + offset + c);
      store(grad_x + offset + c, log ? grad - result.exp() * total : result * (grad - total));
    });
  });
}

void softmax_backward(const Tensor& grad_x, const Tensor& grad_y, const Tensor& y, bool log) {
  Queue& queue = Queue::of(y.device());
  const Rows rows = Rows::of(y, y.size(-1));
  visit_lanes(y.dtype(), rows.columns, {grad_x, grad_y, y}, [&]<class T, int N> {
    launch(queue, softmax_backward_kernel<T, N>, rows.launch_shape(queue), rows, queue.use<T>(grad_x),
           queue.use<T>(grad_y), queue.use<T>(y), log);
  });
}

RAMET_REGISTER_KERNEL(softmax, CUDA, softmax);
RAMET_REGISTER_KERNEL(softmax_backward, CUDA, softmax_backward);

}  // namespace
}  // namespace ramet::cuda
