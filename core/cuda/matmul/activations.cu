#include <ramet/core/cuda/matmul/activations.h>
#include <ramet/core/kernels/unary_functors.h>
#include <ramet/core/cuda/reduce.cuh>

namespace ramet::cuda {
namespace {

/// One instruction, good to 11 bits.
__device__ float rough_tanh(float x) {
#ifdef __CUDA_ARCH__
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return std::tanh(x);
#endif
}

/// `functors::GeluTanh` for bfloat16 results. With an exponential and a division it would not keep up with
/// the memory.
struct RoughGeluTanh {
  static constexpr float kLinear = functors::GeluTanh::kLinear / 2;
  static constexpr float kCubic = functors::GeluTanh::kCubic / 2;

  __device__ static float gate(float x) { return 0.5F + 0.5F * rough_tanh(x * (kLinear + kCubic * x * x)); }
  __device__ static float value(float x, functors::Constants<float> /*none*/) { return x * gate(x); }
  __device__ static float gradient(float grad, float x, functors::Constants<float> /*none*/) {
    const float open = gate(x);
    return grad * (open + open * (1 - open) * x * (2 * kLinear + 6 * kCubic * x * x));
  }
};

/// Calls `body.template operator()<F>()` with the functor of a GELU on `T`s.
template <class T, class Body>
void visit_gelu(Activation activation, const Body& body) {
  using Approximate = std::conditional_t<std::is_same_v<T, BFloat16>, RoughGeluTanh, functors::GeluTanh>;
  if (activation == Activation::Gelu) return body.template operator()<functors::Gelu>();
  body.template operator()<Approximate>();
}

/// How many groups of lanes a thread loads before it uses the first.
constexpr int kInFlight = 2;

template <class F, class T, int N>
__global__ void __launch_bounds__(kBlockSize) activation_kernel(T* out, const T* x, int64_t count) {
  using Values = Lanes<ComputeType<T>, N>;
  const int64_t first = (int64_t{blockIdx.x} * kInFlight * kBlockSize + threadIdx.x) * N;
  if (first >= count) return;
  std::array<Values, kInFlight> inputs;
  RAMET_UNROLL for (int i = 0; i < kInFlight; ++i) {
    const int64_t offset = first + i * kBlockSize * N;
    inputs[i] = load<N>(x + (offset < count ? offset : first));  // A branch would wait for the load before.
  }
  RAMET_UNROLL for (int i = 0; i < kInFlight; ++i) {
    const int64_t offset = first + i * kBlockSize * N;
    if (offset < count) store(out + offset, Values::from([&](int k) { return F::value(inputs[i][k], {}); }));
  }
}

/// A reducer that writes the gradient on its way down the columns.
template <class F, class T, int N>
struct ActivationBackward {
  using Total = ComputeType<T>;
  using Values = Lanes<Total, N>;

  T* out;
  const T* grad;
  const T* aux;
  Total* grad_bias;

  __device__ static Total merge(Total a, Total b) { return a + b; }
  __device__ Values reduce(const Strand& strand) const {
    Values sums(0);
    const auto write = [&](int64_t offset, const Values& grads, const Values& aux_values) {
      const Values results = Values::from([&](int k) { return F::gradient(grads[k], aux_values[k], {}); });
      store(out + offset, results);
      sums += results;
    };
    const int64_t step = strand.step * strand.inner;
    const int64_t end = strand.top + strand.end_row * strand.inner;
    int64_t offset = strand.top + strand.first_row * strand.inner;
    // `out` may be `grad`, so the compiler would not move a load above a store.
    for (; offset + step < end; offset += 2 * step) {
      const Values next_grads = load<N>(grad + offset + step);
      const Values next_aux_values = load<N>(aux + offset + step);
      write(offset, load<N>(grad + offset), load<N>(aux + offset));
      write(offset + step, next_grads, next_aux_values);
    }
    if (offset < end) write(offset, load<N>(grad + offset), load<N>(aux + offset));
    return sums;
  }
  __device__ void finish(int64_t column, Total total) const {
    if (grad_bias != nullptr) grad_bias[column] = total;
  }
};

}  // namespace

void apply_gelu(const Tensor& out, const Tensor& x, Activation activation) {
  Queue& queue = Queue::of(out.device());
  visit_lanes(out.dtype(), out.numel(), {out, x}, [&]<class T, int N> {
    visit_gelu<T>(activation, [&]<class F> {
      launch(queue, activation_kernel<F, T, N>, {ceil_div(out.numel(), kInFlight * kBlockSize * N)},
             queue.use<T>(out), queue.use<T>(x), out.numel());
    });
  });
}

void activation_backward(const Tensor& out, const Tensor& grad, const Tensor& grad_bias,
                         Activation activation, const Tensor& aux) {
  Queue& queue = Queue::of(out.device());
  const kernels::ReducedShape shape{.extent = out.numel() / out.size(-1), .inner = out.size(-1)};
  visit_lanes(out.dtype(), shape.inner, {out, grad, aux}, [&]<class T, int N> {
    const auto run = [&]<class F> {
      reduce<N>(queue, shape,
                ActivationBackward<F, T, N>{queue.use<T>(out), queue.use<T>(grad), queue.use<T>(aux),
                                            queue.use<ComputeType<T>>(grad_bias)});
    };
    if (activation == Activation::Relu) return run.template operator()<functors::Relu>();
    visit_gelu<T>(activation, run);
  });
}

}  // namespace ramet::cuda
