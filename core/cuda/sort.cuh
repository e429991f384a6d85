#pragma once

#include <ramet/core/cuda/launch.cuh>

namespace ramet::cuda {

struct alignas(16) SortedKey {
  int64_t key;
  int64_t position;  // Before the sort.
};

/// A tensor of `count` `SortedKey`s, ascending, with equal keys in their first order.
Tensor sort_keys(Queue& queue, const int64_t* keys, int64_t stride, int64_t count);

/// The first of `sorted` in [begin, end) for which `is_before` does not hold.
template <class Predicate>
__device__ int64_t partition_point(const SortedKey* sorted, int64_t begin, int64_t end,
                                   const Predicate& is_before) {
  while (begin < end) {
    const int64_t middle = begin + (end - begin) / 2;
    if (is_before(sorted[middle].key)) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

}  // namespace ramet::cuda
