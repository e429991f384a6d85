#pragma once

#include <ramet/core/cpu/runtime/parallel.h>
#include <ramet/core/kernels/strided_shape.h>

namespace ramet::cpu {

/// Walks elements [begin, end) of `shape` in runs along its last dimension. `body(offsets, count)` gets each
/// operand's offset, in elements, of the start of a run.
template <size_t Count, class Body>
void for_each_run(const kernels::StridedShape<Count>& shape, int64_t begin, int64_t end, const Body& body) {
  const size_t last = shape.sizes.size() - 1;
  Dims position = shape.sizes;
  std::array<int64_t, Count> offsets{};
  const auto move = [&](size_t dim, int64_t steps) {
    position[dim] += steps;
    for (size_t k = 0; k < Count; ++k) offsets[k] += steps * shape.strides[k][dim];
  };
  int64_t rest = begin;
  for (size_t dim = last + 1; dim-- > 0;) {
    position[dim] = 0;
    if (rest == 0) continue;
    move(dim, rest % shape.sizes[dim]);
    rest /= shape.sizes[dim];
  }

  while (begin < end) {
    const int64_t count = std::min(shape.sizes[last] - position[last], end - begin);
    body(offsets, count);
    begin += count;
    move(last, count);
    for (size_t dim = last; dim > 0 && position[dim] == shape.sizes[dim]; --dim) {
      move(dim, -shape.sizes[dim]);
      move(dim - 1, 1);
    }
  }
}

/// The same over all of `shape`, on the device's threads.
template <size_t Count, class Body>
void parallel_for_each_run(Device device, const kernels::StridedShape<Count>& shape, const Body& body) {
  parallel_for(device, shape.sizes.product(), 1,
               [&](int64_t begin, int64_t end) { for_each_run(shape, begin, end, body); });
}

}  // namespace ramet::cpu
