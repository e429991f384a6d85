#include <ramet/core/kernels/rotation.h>
#include <ramet/core/cuda/rounding.cuh>
#include <ramet/core/cuda/strided_index.cuh>

#include <numeric>

namespace ramet::cuda {
namespace {

template <class T, int N, class Real = ComputeType<T>>
__global__ void rotation_kernel(const __grid_constant__ StridedIndex<3> rows, T* out, const T* x,
                                const Real* cos, const Real* sin, bool backwards, int64_t half) {
  using V = Lanes<Real, N>;
  const int64_t groups = half / N;
  for_each_item(rows.items() * groups, [&](int64_t item) {
    const auto offsets = rows.offsets(item / groups);
    const int64_t i = item % groups * N;
    const V first = load<N>(x + offsets[1] + i);
    const V second = load<N>(x + offsets[1] + half + i);
    const V cosine = load<N>(cos + offsets[2] + i);
    const V sine = load<N>(sin + offsets[2] + i);
    T* to = out + offsets[0] + i;
    if (backwards) {
      store(to, rounded_to<T>(first * cosine) + rounded_to<T>(second * sine));
      store(to + half, rounded_to<T>(second * cosine) - rounded_to<T>(first * sine));
    } else {
      store(to, first * cosine - second * sine);
      store(to + half, second * cosine + first * sine);
    }
  });
}

void rotation(const Tensor& out, const Tensor& x, const Tensor& cos, const Tensor& sin, bool backwards) {
  Queue& queue = Queue::of(out.device());
  const kernels::StridedShape<3> shape = kernels::rotated_rows(out, x);
  const StridedIndex<3> rows(shape);
  const int64_t half = x.size(-1) / 2;
  int64_t run = half;  // The rows of `x` may have gaps between them.
  for (const int64_t stride : shape.strides[1]) run = std::gcd(run, stride);
  visit_lanes(x.dtype(), run, {out, x, cos, sin}, [&]<class T, int N> {
    using Real = ComputeType<T>;
    launch(queue, rotation_kernel<T, N>, {blocks_for(queue, rows.items() * half / N)}, rows,
           queue.use<T>(out), queue.use<T>(x), queue.use<Real>(cos), queue.use<Real>(sin), backwards, half);
  });
}

RAMET_REGISTER_KERNEL(rotation, CUDA, rotation);

}  // namespace
}  // namespace ramet::cuda
