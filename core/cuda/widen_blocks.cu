#include <ramet/core/kernels/blocks.h>
#include <ramet/core/cuda/launch.cuh>

namespace ramet::cuda {
namespace {

/// A block of threads takes whole rows, so a warp reads one block of the format and writes adjacent values.
template <class T>
__global__ void widen_kernel(T* out, const uint8_t* blocks, int64_t rows, int64_t columns, int64_t row_bytes,
                             Compression format) {
  const auto index = static_cast<int>(threadIdx.x % kernels::kBlockValues);
  for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    for (int64_t column = threadIdx.x; column < columns; column += blockDim.x) {
      const uint8_t* block =
          blocks + row * row_bytes + column / kernels::kBlockValues * kernels::block_bytes(format);
      out[row * columns + column] = T(kernels::block_value(format, block, index));
    }
  }
}

void widen_blocks(const Tensor& out, const Tensor& blocks, Compression format) {
  static_assert(kBlockSize % kernels::kBlockValues == 0);
  Queue& queue = Queue::of(out.device());
  const auto widen_to = [&]<class T>(T /*type*/) {
    launch(queue, widen_kernel<T>, {blocks_for(queue, out.size(0), 1)}, queue.use<T>(out),
           queue.use<uint8_t>(blocks), out.size(0), out.size(1), blocks.stride(0), format);
  };
  out.dtype() == kFloat32 ? widen_to(float{}) : widen_to(BFloat16{});
}

RAMET_REGISTER_KERNEL(widen_blocks, CUDA, widen_blocks);

}  // namespace
}  // namespace ramet::cuda
