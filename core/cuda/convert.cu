// Copies within a GPU, fills and ranges.

#include <ramet/core/cuda/convert.h>
#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/kernels/factories.h>
#include <ramet/core/cuda/map.cuh>

namespace ramet::cuda {
namespace {

template <class V>
struct Identity {
  __device__ MapLanes<V> operator()(const std::array<MapLanes<V>, 1>& inputs) const { return inputs[0]; }
};

/// The compute type of `dtype` holds each of its values exactly, so the result is rounded once.
void convert_into(const Tensor& out, const Operand& source, DType dtype) {
  visit_compute(kernels::compute_dtype(dtype), [&]<class V> { map<V, 1>(out, {&source, 1}, Identity<V>()); });
}

void fill(const Tensor& out, Scalar value) {
  convert_into(out, value, kernels::compute_dtype(out.dtype()) == kFloat32 ? kFloat32 : value.dtype());
}

template <class V>
__global__ void arange_kernel(MapOperand<V> out, int64_t count, V start, V step) {
  for_each_item(count, [&](int64_t i) { out.write(i, 1, start + static_cast<V>(i) * step); });
}

void arange(const Tensor& out, Scalar start, Scalar step) {
  Queue& queue = Queue::of(out.device());
  const auto count_in = [&]<class V>(V /*type*/) {
    launch(queue, arange_kernel<V>, {blocks_for(queue, out.numel())},
           MapOperand<V>{.data = queue.use(out), .stride = 1, .dtype = out.dtype()}, out.numel(),
           start.to<V>(), step.to<V>());
  };
  start.dtype() == kFloat64 || step.dtype() == kFloat64 ? count_in(double{}) : count_in(int64_t{});
}

RAMET_REGISTER_KERNEL(fill, CUDA, fill);
RAMET_REGISTER_KERNEL(arange, CUDA, arange);

}  // namespace

void convert_on_gpu(const Tensor& out, const Tensor& source) { convert_into(out, source, source.dtype()); }

}  // namespace ramet::cuda
