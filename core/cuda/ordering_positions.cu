// Finding positions, and moving elements by them.

#include <ramet/core/kernels/ordering.h>
#include <ramet/core/tensor_making.h>
#include <ramet/core/visit_dtype.h>
#include <ramet/core/cuda/launch.cuh>

namespace ramet::cuda {
namespace {

/// A matrix of positions, which point into rows of `length` elements.
struct RowPositions {
  const int64_t* positions;
  int64_t count;
  int64_t width;
  int64_t length;

  /// In row-major order, or -1 for a position outside its row.
  __device__ int64_t element(int64_t i) const {
    return positions[i] >= 0 && positions[i] < length ? i / width * length + positions[i] : -1;
  }
};

RowPositions positions_in(Queue& queue, const Tensor& rows, const Tensor& positions) {
  return {queue.use<int64_t>(positions), positions.numel(), positions.size(1), rows.size(1)};
}

template <class Bits>
__global__ void take_distinct_kernel(Bits* out, const Bits* x, RowPositions at) {
  for_each_item(at.count, [&](int64_t i) {
    const int64_t element = at.element(i);
    out[i] = element >= 0 ? x[element] : Bits{};
  });
}

template <class Bits>
__global__ void put_distinct_kernel(Bits* out, const Bits* source, RowPositions at) {
  for_each_item(at.count, [&](int64_t i) {
    const int64_t element = at.element(i);
    if (element >= 0) out[element] = source[i];
  });
}

void take_distinct(const Tensor& out, const Tensor& x, const Tensor& positions) {
  Queue& queue = Queue::of(out.device());
  visit_bits(x.dtype(), [&]<class Bits> {
    launch(queue, take_distinct_kernel<Bits>, {blocks_for(queue, positions.numel())}, queue.use<Bits>(out),
           queue.use<Bits>(x), positions_in(queue, x, positions));
  });
}

void put_distinct(const Tensor& out, const Tensor& source, const Tensor& positions) {
  Queue& queue = Queue::of(out.device());
  visit_bits(out.dtype(), [&]<class Bits> {
    launch(queue, put_distinct_kernel<Bits>, {blocks_for(queue, positions.numel())}, queue.use<Bits>(out),
           queue.use<Bits>(source), positions_in(queue, out, positions));
  });
}

__global__ void find_intervals_kernel(int64_t* out, const int64_t* ends, const int64_t* values, int64_t count,
                                      int64_t width, int64_t length) {
  for_each_item(
      count, [&](int64_t i) { out[i] = kernels::interval_of(values[i], ends + i / width * length, length); });
}

void find_intervals(const Tensor& out, const Tensor& ends, const Tensor& values) {
  Queue& queue = Queue::of(out.device());
  launch(queue, find_intervals_kernel, {blocks_for(queue, out.numel())}, queue.use<int64_t>(out),
         queue.use<int64_t>(ends), queue.use<int64_t>(values), out.numel(), out.size(1), ends.size(1));
}

__global__ void find_true_kernel(const __grid_constant__ kernels::Coordinates coordinates, int64_t* out,
                                 const bool* mask, const int64_t* so_far, int64_t count) {
  for_each_item(count, [&](int64_t i) {
    if (mask[i]) coordinates.write(out, so_far[i] - 1, i);
  });
}

void find_true(const Tensor& out, const Tensor& mask) {
  const Tensor ones = mask.to(kInt64);
  const Tensor so_far = empty_strided(mask.numel(), 1, ones.options());
  kernels::scan(so_far, {}, ones, {.extent = mask.numel()}, /*reverse=*/false);
  Queue& queue = Queue::of(out.device());
  launch(queue, find_true_kernel, {blocks_for(queue, mask.numel())}, kernels::Coordinates(mask.sizes()),
         queue.use<int64_t>(out), queue.use<bool>(mask), queue.use<int64_t>(so_far), mask.numel());
}

int64_t read_size(const Tensor& size, std::string_view op) {
  RAMET_CHECK(Queue::of(size.device()).capture() == nullptr,
              "{}: the size of its result depends on values, but a CUDA graph has fixed sizes", op);
  return size.item<int64_t>();
}

RAMET_REGISTER_KERNEL(take_distinct, CUDA, take_distinct);
RAMET_REGISTER_KERNEL(put_distinct, CUDA, put_distinct);
RAMET_REGISTER_KERNEL(find_intervals, CUDA, find_intervals);
RAMET_REGISTER_KERNEL(find_true, CUDA, find_true);
RAMET_REGISTER_KERNEL(read_size, CUDA, read_size);

}  // namespace
}  // namespace ramet::cuda
