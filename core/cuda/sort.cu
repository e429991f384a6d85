// A merge sort in which each key finds its own place, so threads need no barriers.

#include <ramet/core/kernels/indexing.h>
#include <ramet/core/tensor_making.h>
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

__global__ void merge_runs_kernel(SortedKey* out, const SortedKey* in, int64_t run, int64_t count) {
  for_each_item(count, [&](int64_t i) {
    const SortedKey own = in[i];
    const int64_t begin = i / (2 * run) * (2 * run);
    const int64_t middle = std::min(begin + run, count);
    const int64_t end = std::min(middle + run, count);
    const int64_t in_other =
        i < middle ? partition_point(
                         in, middle, end, [&](int64_t key) { return key < own.key; })
                   : partition_point(in, begin, middle, [&](int64_t key) { return key <= own.key; });
    out[i + in_other - middle] = own;
  });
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

}  // namespace

Tensor sort_keys(Queue& queue, const int64_t* keys, int64_t stride, int64_t count) {
  const auto buffer = [&] { return empty_strided(2 * count, 1, {kInt64, queue.device()}); };
  const LaunchShape shape{blocks_for(queue, count)};
  Tensor sorted = buffer();
  launch(queue, sort_runs_kernel, {blocks_for(queue, count * kWarpSize)}, queue.use<SortedKey>(sorted), keys,
         stride, count);
  for (int64_t run = kFirstRun; run < count; run *= 2) {
    Tensor merged = buffer();
    launch(queue, merge_runs_kernel, shape, queue.use<SortedKey>(merged), queue.use<SortedKey>(sorted), run,
           count);
    sorted = std::move(merged);
  }
  return sorted;
}

}  // namespace ramet::cuda
