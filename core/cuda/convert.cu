#include <ramet/core/cuda/convert.h>
#include <ramet/core/kernels/convert.h>
#include <ramet/core/kernels/strided_shape.h>
#include <ramet/core/visit_dtype.h>

#include <ramet/core/cuda/launch.cuh>

namespace ramet::cuda {
namespace {

struct Walk {
  static constexpr int kMaxDims = 16;
  int dims;
  std::array<int64_t, kMaxDims> sizes, to_strides, from_strides;
};

template <class To, class From>
__global__ void convert_kernel(To* to, const From* from, int64_t count, const __grid_constant__ Walk walk) {
  for_each_item(count, [&](int64_t item) {
    int64_t to_offset = 0;
    int64_t from_offset = 0;
    for (int dim = walk.dims - 1; dim >= 0; item /= walk.sizes[dim--]) {
      to_offset += item % walk.sizes[dim] * walk.to_strides[dim];
      from_offset += item % walk.sizes[dim] * walk.from_strides[dim];
    }
    to[to_offset] = kernels::convert<To>(from[from_offset]);
  });
}

template <class To, class From>
void convert_as(const Tensor& out, const Tensor& source, const Walk& walk) {
  Queue& queue = Queue::of(out.device());
  launch(queue, convert_kernel<To, From>, {blocks_for(queue, out.numel())}, queue.use<To>(out),
         queue.use<From>(source), out.numel(), walk);
}

}  // namespace

void convert_on_gpu(const Tensor& out, const Tensor& source) {
  const kernels::StridedShape<2> shape(out.sizes(), {out.strides(), broadcast_strides(source, out.sizes())});
  Walk walk{};
  walk.dims = static_cast<int>(shape.sizes.size());
  std::ranges::copy(shape.sizes, walk.sizes.begin());
  std::ranges::copy(shape.strides[0], walk.to_strides.begin());
  std::ranges::copy(shape.strides[1], walk.from_strides.begin());
  visit_dtype(out.dtype(), [&]<class To> {
    visit_dtype(source.dtype(), [&]<class From> { convert_as<To, From>(out, source, walk); });
  });
}

}  // namespace ramet::cuda
