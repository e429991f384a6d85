// A merge sort in which each key finds its own place, so threads need no barriers.

#include <ramet/core/kernels/indexing.h>
#include <ramet/core/kernels/ordering.h>
#include <ramet/core/tensor_making.h>
#include <ramet/core/visit_dtype.h>
#include <ramet/core/cuda/combine.cuh>
#include <ramet/core/cuda/sort.cuh>

namespace ramet::cuda {
namespace {

constexpr int64_t kFirstRun = 1024;

/// A warp takes a key, and counts those of its run that come before it.
__global__ void sort_runs_kernel(SortedKey* out, const int64_t* keys, int64_t stride, int64_t count) {
  for_each_item(count * kWarpSize, [&](int64_t item) {
    const int64_t i = item / kWarpSize;
    const int64_t key = keys[i * stride];
    const int64_t begin = i / kFirstRun * kFirstRun;
    const int64_t end = begin + kFirstRun < count ? begin + kFirstRun : count;
    int before = 0;
    for (int64_t j = begin + item % kWarpSize; j < end; j += kWarpSize) {
      const int64_t other = keys[j * stride];
      before += static_cast<int>(other < key || (other == key && j < i));
    }
    before = combined_over(kWarpSize, before, [](int a, int b) { return a + b; });
    if (item % kWarpSize == 0) out[begin + before] = {key, i};
  });
}

/// Rows that are sorted apart. Only the first `wanted` keys of a row, and so of each run, are of interest.
struct SortShape {
  int64_t rows;
  int64_t length;
  int64_t wanted;
};

constexpr int64_t kFirstRunOfRow = 32;

/// A thread takes a value, and counts those of its run that come before it.
template <class T>
__global__ void sort_row_runs_kernel(SortedKey* out, const T* x, SortShape shape, bool descending) {
  for_each_item(shape.rows * shape.length, [&](int64_t item) {
    const int64_t position = item % shape.length;
    const int64_t begin = item - position % kFirstRunOfRow;
    const int64_t end = std::min(begin + kFirstRunOfRow, item - position + shape.length);
    const int64_t key = kernels::order_key(x[item], descending);
    int before = 0;
    for (int64_t j = begin; j < end; ++j) {
      const int64_t other = kernels::order_key(x[j], descending);
      before += static_cast<int>(other < key || (other == key && j < item));
    }
    if (before < shape.wanted) out[begin + before] = {key, position};
  });
}

__global__ void merge_runs_kernel(SortedKey* out, const SortedKey* in, int64_t run, SortShape shape) {
  const int64_t kept = std::min(run, shape.wanted);
  const int64_t runs = ceil_div(shape.length, run);
  for_each_item(shape.rows * runs * kept, [&](int64_t item) {
    const int64_t row = item / kept / runs * shape.length;
    const int64_t number = item / kept % runs;
    const int64_t in_own = item % kept;
    if (number * run + in_own >= shape.length) return;
    const SortedKey own = in[row + number * run + in_own];
    const int64_t other = std::min((number ^ 1) * run, shape.length);
    const bool is_second = number % 2 == 1;
    const int64_t place =
        in_own + partition_point(in + row + other, 0, std::min(kept, shape.length - other),
                                 [&](int64_t key) { return key < own.key || (is_second && key == own.key); });
    if (place < shape.wanted) out[row + number / 2 * 2 * run + place] = own;
  });
}

Tensor room_for_keys(const Queue& queue, SortShape shape) {
  return empty_strided(2 * shape.rows * shape.length, 1, {kInt64, queue.device()});
}

/// Merges the sorted runs of each row until one is left.
Tensor merge_runs(Queue& queue, Tensor sorted, int64_t first_run, SortShape shape) {
  for (int64_t run = first_run; run < shape.length; run *= 2) {
    Tensor merged = room_for_keys(queue, shape);
    const int64_t items = shape.rows * ceil_div(shape.length, run) * std::min(run, shape.wanted);
    launch(queue, merge_runs_kernel, {blocks_for(queue, items)}, queue.use<SortedKey>(merged),
           queue.use<SortedKey>(sorted), run, shape);
    sorted = std::move(merged);
  }
  return sorted;
}

__global__ void first_positions_kernel(int64_t* out, const SortedKey* sorted, SortShape shape) {
  for_each_item(shape.rows * shape.wanted, [&](int64_t item) {
    out[item] = sorted[item / shape.wanted * shape.length + item % shape.wanted].position;
  });
}

void sort_rows(const Tensor& positions, const Tensor& x, bool descending) {
  if (positions.numel() == 0) return;
  Queue& queue = Queue::of(x.device());
  const SortShape shape{x.size(0), x.size(1), positions.size(1)};
  Tensor runs = room_for_keys(queue, shape);
  visit_compute(x.dtype(), [&]<class T> {
    launch(queue, sort_row_runs_kernel<T>, {blocks_for(queue, x.numel())}, queue.use<SortedKey>(runs),
           queue.use<T>(x), shape, descending);
  });
  const Tensor sorted = merge_runs(queue, std::move(runs), kFirstRunOfRow, shape);
  launch(queue, first_positions_kernel, {blocks_for(queue, positions.numel())}, queue.use<int64_t>(positions),
         queue.use<SortedKey>(sorted), shape);
}

/// One block. Each thread counts the new keys in its stretch, and then numbers them.
__global__ void number_keys_kernel(int64_t* values, int64_t* inverse, int64_t* total, const SortedKey* sorted,
                                   int64_t count) {
  const int64_t stretch = ceil_div(count, blockDim.x);
  const int64_t begin = threadIdx.x * stretch;
  const int64_t end = std::min(begin + stretch, count);
  const auto is_new = [&](int64_t i) { return i == 0 || sorted[i].key != sorted[i - 1].key; };

  int64_t found = 0;
  for (int64_t i = begin; i < end; ++i) found += static_cast<int64_t>(is_new(i));
  auto* counts = shared_memory<int64_t>();
  counts[threadIdx.x] = found;
  __syncthreads();

  int64_t seen = 0;
  for (unsigned thread = 0; thread < threadIdx.x; ++thread) seen += counts[thread];
  for (int64_t i = begin; i < end; ++i) {
    if (is_new(i)) values[seen++] = sorted[i].key;
    inverse[sorted[i].position] = seen - 1;
  }
  if (threadIdx.x == blockDim.x - 1) *total = seen;
}

/// It waits for the GPU, since the size of its result depends on the keys.
kernels::Distinct distinct(const Tensor& keys) {
  Queue& queue = Queue::of(keys.device());
  const int64_t count = keys.numel();
  const Tensor sorted = sort_keys(queue, queue.use<int64_t>(keys), 1, count);
  const Tensor values = empty_strided(count, 1, keys.options());
  const Tensor inverse = empty_strided(count, 1, keys.options());
  const Tensor total = empty_strided(1, 1, keys.options());
  launch(queue, number_keys_kernel, {1, kBlockSize, kBlockSize * sizeof(int64_t)}, queue.use<int64_t>(values),
         queue.use<int64_t>(inverse), queue.use<int64_t>(total), queue.use<SortedKey>(sorted), count);
  return {values.slice(0, 0, total.item<int64_t>()), inverse};
}

RAMET_REGISTER_KERNEL(distinct, CUDA, distinct);
RAMET_REGISTER_KERNEL(sort_rows, CUDA, sort_rows);

}  // namespace

Tensor sort_keys(Queue& queue, const int64_t* keys, int64_t stride, int64_t count) {
  const SortShape shape{1, count, count};
  Tensor runs = room_for_keys(queue, shape);
  launch(queue, sort_runs_kernel, {blocks_for(queue, count * kWarpSize)}, queue.use<SortedKey>(runs), keys,
         stride, count);
  return merge_runs(queue, std::move(runs), kFirstRun, shape);
}

}  // namespace ramet::cuda
