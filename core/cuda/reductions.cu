#include <ramet/core/cuda/reduce.cuh>

namespace ramet::cuda {
namespace {

using kernels::convert;
using kernels::ReducedShape;

template <class T, int N>
struct Sum {
  using Total = std::conditional_t<std::is_integral_v<T>, int64_t, double>;

  const T* x;
  void* out;
  bool same_dtype;  // Else `out` is in the compute dtype.
  Total divisor;

  __device__ static Total merge(Total a, Total b) { return a + b; }
  __device__ Lanes<Total, N> reduce(Strand strand) const {
    constexpr int kInFlight = 4;  // One load at a time leaves the memory idle.
    Lanes<ComputeType<T>, N> sums(0);
    for (; strand.first_row + (kInFlight - 1) * strand.step < strand.end_row;
         strand.first_row += kInFlight * strand.step) {
      RAMET_UNROLL for (int i = 0; i < kInFlight; ++i) {
        sums += load<N>(x + strand.top + (strand.first_row + i * strand.step) * strand.inner);
      }
    }
    strand.for_each([&](int64_t offset, int64_t /*row*/) { sums += load<N>(x + offset); });
    return Lanes<Total, N>::from([&](int k) { return sums[k]; });
  }
  __device__ void finish(int64_t result, Total total) const {
    if (same_dtype) {
      static_cast<T*>(out)[result] = convert<T>(total / divisor);
    } else {
      static_cast<ComputeType<T>*>(out)[result] = convert<ComputeType<T>>(total / divisor);
    }
  }
};

void sum(const Tensor& out, const Tensor& x, ReducedShape shape, double divisor) {
  Queue& queue = Queue::of(out.device());
  const bool same_dtype = out.dtype() == x.dtype();
  if (x.is_floating_point()) {
    return visit_lanes(x.dtype(), shape.inner, {x}, [&]<class T, int N> {
      reduce<N>(queue, shape, Sum<T, N>{queue.use<T>(x), queue.use(out), same_dtype, divisor});
    });
  }
  visit_dtype(x.dtype(), [&]<class T> {
    if constexpr (std::is_integral_v<T>)
      reduce<1>(queue, shape, Sum<T, 1>{queue.use<T>(x), queue.use(out), same_dtype, 1});
  });
}

template <class T>
struct Product {
  using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

  const T* x;
  T* out;

  __device__ static Total merge(Total a, Total b) { return a * b; }
  __device__ std::array<Total, 1> reduce(const Strand& strand) const {
    Total total = 1;
    strand.for_each([&](int64_t offset, int64_t /*row*/) { total *= x[offset]; });
    return {total};
  }
  __device__ void finish(int64_t result, Total total) const { out[result] = static_cast<T>(total); }
};

void product(const Tensor& out, const Tensor& x, ReducedShape shape) {
  Queue& queue = Queue::of(out.device());
  visit_compute(x.dtype(),
                [&]<class T> { reduce<1>(queue, shape, Product<T>{queue.use<T>(x), queue.use<T>(out)}); });
}

/// The first of the best values wins, and NaN is best of all.
template <class T, bool Largest>
struct Extreme {
  static constexpr int64_t kNone = -1;
  struct Total {
    ComputeType<T> value;
    int64_t row;
  };

  const T* x;
  T* values;
  int64_t* indices;

  __device__ static bool beats(ComputeType<T> a, ComputeType<T> b) {
    return !functors::is_nan(b) && (functors::is_nan(a) || (Largest ? a > b : a < b));
  }
  __device__ static Total merge(Total a, Total b) {
    if (a.row == kNone || b.row == kNone) return a.row == kNone ? b : a;
    return (a.row < b.row ? beats(b.value, a.value) : !beats(a.value, b.value)) ? b : a;
  }
  __device__ std::array<Total, 1> reduce(const Strand& strand) const {
    Total best{0, kNone};
    strand.for_each(
        [&](int64_t offset, int64_t row) { best = merge(best, {convert<ComputeType<T>>(x[offset]), row}); });
    return {best};
  }
  __device__ void finish(int64_t result, Total best) const {
    values[result] = convert<T>(best.value);
    indices[result] = best.row;
  }
};

void extreme(const Tensor& values, const Tensor& indices, const Tensor& x, ReducedShape shape,
             kernels::Extreme which) {
  Queue& queue = Queue::of(x.device());
  visit_dtype(x.dtype(), [&]<class T> {
    const T* in = queue.use<T>(x);
    T* best_values = queue.use<T>(values);
    auto* best_rows = queue.use<int64_t>(indices);
    if (which == kernels::Extreme::Max)
      return reduce<1>(queue, shape, Extreme<T, true>{in, best_values, best_rows});
    reduce<1>(queue, shape, Extreme<T, false>{in, best_values, best_rows});
  });
}

RAMET_REGISTER_KERNEL(sum, CUDA, sum);
RAMET_REGISTER_KERNEL(product, CUDA, product);
RAMET_REGISTER_KERNEL(extreme, CUDA, extreme);

}  // namespace
}  // namespace ramet::cuda
