#include <ramet/core/kernels/gating.h>
#include <ramet/core/cuda/rounding.cuh>

namespace ramet::cuda {
namespace {

template <class F, class T, int N>
__global__ void gating_kernel(T* out, const T* gate, const T* value, int64_t groups) {
  using V = Lanes<ComputeType<T>, N>;
  for_each_item(groups, [&](int64_t group) {
    const V x = load<N>(gate + group * N);
    store(out + group * N,
          rounded_to<T>(V::from([&](int k) { return F::value(x[k], {}); })) * load<N>(value + group * N));
  });
}

template <class F, class T, int N>
__global__ void gating_backward_kernel(T* grad_gate, T* grad_value, const T* grad, const T* gate,
                                       const T* value, int64_t groups) {
  using V = Lanes<ComputeType<T>, N>;
  for_each_item(groups, [&](int64_t group) {
    const V given = load<N>(grad + group * N);
    const V x = load<N>(gate + group * N);
    const V of_activation = rounded_to<T>(given * load<N>(value + group * N));
    store(grad_gate + group * N, V::from([&](int k) { return F::gradient(of_activation[k], x[k], {}); }));
    store(grad_value + group * N, given * rounded_to<T>(V::from([&](int k) { return F::value(x[k], {}); })));
  });
}

void gating(const Tensor& out, const Tensor& gate, const Tensor& value, kernels::Gate activation) {
  Queue& queue = Queue::of(out.device());
  visit_lanes(out.dtype(), out.numel(), {out, gate, value}, [&]<class T, int N> {
    const int64_t groups = out.numel() / N;
    kernels::visit_gate(activation, [&]<class F> {
      launch(queue, gating_kernel<F, T, N>, {blocks_for(queue, groups)}, queue.use<T>(out),
             queue.use<T>(gate), queue.use<T>(value), groups);
    });
  });
}

void gating_backward(const Tensor& grad_gate, const Tensor& grad_value, const Tensor& grad,
                     const Tensor& gate, const Tensor& value, kernels::Gate activation) {
  Queue& queue = Queue::of(grad.device());
  visit_lanes(grad.dtype(), grad.numel(), {grad_gate, grad_value, grad, gate, value}, [&]<class T, int N> {
    const int64_t groups = grad.numel() / N;
    kernels::visit_gate(activation, [&]<class F> {
      launch(queue, gating_backward_kernel<F, T, N>, {blocks_for(queue, groups)}, queue.use<T>(grad_gate),
             queue.use<T>(grad_value), queue.use<T>(grad), queue.use<T>(gate), queue.use<T>(value), groups);
    });
  });
}

RAMET_REGISTER_KERNEL(gating, CUDA, gating);
RAMET_REGISTER_KERNEL(gating_backward, CUDA, gating_backward);

}  // namespace
}  // namespace ramet::cuda
