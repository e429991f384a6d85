// Reading and writing at indices. `check_indices` only records a bad index, so every kernel here skips one.

#include <ramet/core/cuda/runtime/index_errors.h>
#include <ramet/core/cuda/row_block.cuh>
#include <ramet/core/cuda/sort.cuh>
#include <ramet/core/cuda/strided_index.cuh>

namespace ramet::cuda {
namespace {

using kernels::convert;
using kernels::IndexRange;

__global__ void check_indices_kernel(const int64_t* indices, int64_t count, IndexRange range,
                                     IndexError* error) {
  for_each_item(count, [&](int64_t i) {
    const int64_t value = indices[i];
    if ((value >= range.lowest() && value < range.size) || value == range.ignored) return;
    if (atomicCAS(&error->raised, 0, IndexError::kClaimed) != 0) return;
    error->range = range;
    error->value = value;
    error->position = i;
    __threadfence();
    atomicExch(&error->raised, IndexError::kWritten);
  });
}

void check_indices(const Tensor& indices, const IndexRange& range) {
  Queue& queue = Queue::of(indices.device());
  launch(queue, check_indices_kernel, {blocks_for(queue, indices.numel())}, queue.use<int64_t>(indices),
         indices.numel(), range, index_error_record(queue));
}

/// The dimension that an index picks from.
struct IndexedDim {
  int64_t size;
  int64_t stride;

  __device__ bool holds(int64_t index) const { return index >= 0 && index < size; }
};

// The operands of a strided walk.
constexpr size_t kPlain = 0;
constexpr size_t kIndexed = 1;
constexpr size_t kIndex = 2;

kernels::StridedShape<3> walk_of(const Dims& sizes, const Tensor& plain, const Tensor& indexed,
                                 const Tensor& index, int64_t dim) {
  Dims indexed_strides = indexed.strides();
  indexed_strides[dim] = 0;
  return {sizes, {plain.strides(), indexed_strides, index.strides()}};
}

template <class Bits>
__global__ void gather_kernel(const __grid_constant__ StridedIndex<3> walk, Bits* out, const Bits* x,
                              const int64_t* index, IndexedDim dim) {
  for_each_item(walk.items(), [&](int64_t item) {
    const auto offsets = walk.offsets(item);
    const int64_t at = index[offsets[kIndex]];
    out[offsets[kPlain]] = dim.holds(at) ? x[offsets[kIndexed] + at * dim.stride] : Bits{};
  });
}

/// Where an index picks whole rows, as an embedding's does, counts them in accesses of `lanes` elements.
bool regroup(kernels::StridedShape<3>& shape, IndexedDim& dim, int64_t lanes) {
  const auto whole = [&](int64_t elements) { return elements % lanes == 0; };
  const auto regroups = [&](const Dims& strides) {
    return strides.back() == 1 && std::all_of(strides.begin(), strides.end() - 1, whole);
  };
  if (shape.strides[kIndex].back() != 0 || !whole(shape.sizes.back()) || !whole(dim.stride) ||
      !regroups(shape.strides[kPlain]) || !regroups(shape.strides[kIndexed])) {
    return false;
  }
  shape.sizes.back() /= lanes;
  dim.stride /= lanes;
  for (size_t d = 0; d + 1 < shape.sizes.size(); ++d) {
    shape.strides[kPlain][d] /= lanes;
    shape.strides[kIndexed][d] /= lanes;
  }
  return true;
}

void gather(const Tensor& out, const Tensor& x, const Tensor& index, int64_t dim) {
  if (out.numel() == 0) return;
  Queue& queue = Queue::of(out.device());
  kernels::StridedShape<3> shape = walk_of(out.sizes(), out, x, index, dim);
  IndexedDim indexed{x.size(dim), x.stride(dim)};
  const auto move = [&]<class Bits> {
    const StridedIndex<3> walk(shape);
    launch(queue, gather_kernel<Bits>, {blocks_for(queue, walk.items())}, walk, queue.use<Bits>(out),
           queue.use<Bits>(x), queue.use<int64_t>(index), indexed);
  };
  if (is_aligned(out.data_ptr()) && is_aligned(x.data_ptr()) &&
      regroup(shape, indexed, int64_t{kAccessBytes} / element_size(x.dtype()))) {
    return move.template operator()<Stored<uint32_t, 4>>();
  }
  visit_bits(x.dtype(), move);
}

/// A line is the elements of the source along the indexed dimension.
struct Scatter {
  StridedIndex<3> lines;
  IndexedDim dim;
  int64_t length;
  int64_t source_stride;
  int64_t index_stride;
  /// Whether the lines are long and share their indices, so that it pays to sort those.
  bool sorts;
};

Scatter plan_scatter(const Tensor& out, const Tensor& source, const Tensor& index, int64_t dim) {
  constexpr int64_t kShortLine = 32;
  Dims others = source.sizes();
  others[dim] = 1;
  const kernels::StridedShape<3> shape = walk_of(others, source, out, index, dim);
  const bool lines_share_indices =
      others.product() == 1 ||
      std::ranges::all_of(shape.strides[kIndex], [](int64_t stride) { return stride == 0; });
  return {StridedIndex<3>(shape), {out.size(dim), out.stride(dim)},
          source.size(dim),       source.stride(dim),
          index.stride(dim),      source.size(dim) > kShortLine && lines_share_indices};
}

/// A thread writes one whole line, in order.
template <class Bits>
__global__ void put_lines_kernel(const __grid_constant__ Scatter scatter, Bits* out, const Bits* source,
                                 const int64_t* index) {
  for_each_item(scatter.lines.items(), [&](int64_t line) {
    const auto offsets = scatter.lines.offsets(line);
    for (int64_t i = 0; i < scatter.length; ++i) {
      const int64_t at = index[offsets[kIndex] + i * scatter.index_stride];
      if (!scatter.dim.holds(at)) continue;
      out[offsets[kIndexed] + at * scatter.dim.stride] = source[offsets[kPlain] + i * scatter.source_stride];
    }
  });
}

/// A thread writes one value, if no later one has its index.
template <class Bits>
__global__ void put_sorted_kernel(const __grid_constant__ Scatter scatter, Bits* out, const Bits* source,
                                  const SortedKey* sorted) {
  for_each_item(scatter.length * scatter.lines.items(), [&](int64_t item) {
    const int64_t i = item / scatter.lines.items();
    const int64_t at = sorted[i].key;
    if (!scatter.dim.holds(at) || (i + 1 < scatter.length && sorted[i + 1].key == at)) return;
    const auto offsets = scatter.lines.offsets(item % scatter.lines.items());
    out[offsets[kIndexed] + at * scatter.dim.stride] =
        source[offsets[kPlain] + sorted[i].position * scatter.source_stride];
  });
}

void put(const Tensor& out, const Tensor& source, const Tensor& index, int64_t dim) {
  if (source.numel() == 0) return;
  Queue& queue = Queue::of(out.device());
  const Scatter plan = plan_scatter(out, source, index, dim);
  const int64_t* indices = queue.use<int64_t>(index);
  visit_bits(out.dtype(), [&]<class Bits> {
    if (!plan.sorts) {
      return launch(queue, put_lines_kernel<Bits>, {blocks_for(queue, plan.lines.items())}, plan,
                    queue.use<Bits>(out), queue.use<Bits>(source), indices);
    }
    const Tensor sorted = sort_keys(queue, indices, plan.index_stride, plan.length);
    launch(queue, put_sorted_kernel<Bits>, {blocks_for(queue, source.numel())}, plan, queue.use<Bits>(out),
           queue.use<Bits>(source), queue.use<SortedKey>(sorted));
  });
}

/// A thread adds one whole line, in order.
template <class T>
__global__ void scatter_lines_kernel(const __grid_constant__ Scatter scatter, T* out, const T* source,
                                     const int64_t* index) {
  using Real = ComputeType<T>;
  for_each_item(scatter.lines.items(), [&](int64_t line) {
    const auto offsets = scatter.lines.offsets(line);
    for (int64_t i = 0; i < scatter.length; ++i) {
      const int64_t at = index[offsets[kIndex] + i * scatter.index_stride];
      if (!scatter.dim.holds(at)) continue;
      T& total = out[offsets[kIndexed] + at * scatter.dim.stride];
      total = convert<T>(convert<Real>(total) +
                         convert<Real>(source[offsets[kPlain] + i * scatter.source_stride]));
    }
  });
}

/// For long lines that share their indices: a thread adds all of one line's terms for one index, in order.
template <class T>
__global__ void scatter_sorted_kernel(const __grid_constant__ Scatter scatter, T* out, const T* source,
                                      const SortedKey* sorted) {
  using Real = ComputeType<T>;
  for_each_item(scatter.length * scatter.lines.items(), [&](int64_t item) {
    const int64_t begin = item / scatter.lines.items();
    const int64_t at = sorted[begin].key;
    if (!scatter.dim.holds(at) || (begin > 0 && sorted[begin - 1].key == at)) return;
    const int64_t end =
        partition_point(sorted, begin, scatter.length, [&](int64_t key) { return key == at; });
    const auto offsets = scatter.lines.offsets(item % scatter.lines.items());
    T& result = out[offsets[kIndexed] + at * scatter.dim.stride];
    auto total = convert<Real>(result);
    for (int64_t i = begin; i < end; ++i) {
      total += convert<Real>(source[offsets[kPlain] + sorted[i].position * scatter.source_stride]);
    }
    result = convert<T>(total);
  });
}

/// The same for whole rows, as an embedding has them: a block adds all the terms of one index.
template <int N>
__global__ void scatter_rows_kernel(float* out, const float* source, const SortedKey* sorted, int64_t count,
                                    int64_t columns, IndexedDim dim) {
  constexpr int kInFlight = 8;
  for (int64_t begin = blockIdx.x; begin < count; begin += gridDim.x) {
    const int64_t at = sorted[begin].key;
    if (!dim.holds(at) || (begin > 0 && sorted[begin - 1].key == at)) continue;
    const auto belongs = [&](int64_t i) { return i < count && sorted[i].key == at; };
    for (int64_t column = int64_t{threadIdx.x} * N; column < columns; column += int64_t{blockDim.x} * N) {
      const auto term = [&](int64_t i) { return load<N>(source + sorted[i].position * columns + column); };
      Lanes<float, N> total = load<N>(out + at * dim.stride + column);
      int64_t i = begin;
      for (; belongs(i + kInFlight - 1); i += kInFlight) {
        RAMET_UNROLL for (int k = 0; k < kInFlight; ++k) total += term(i + k);
      }
      for (; belongs(i); ++i) total += term(i);
      store(out + at * dim.stride + column, total);
    }
  }
}

void scatter_rows(Queue& queue, const Tensor& out, const Tensor& source, const Tensor& sorted) {
  const int64_t columns = out.size(1);
  const bool packs = columns % 4 == 0 && is_aligned(out.data_ptr()) && is_aligned(source.data_ptr());
  launch(queue, packs ? scatter_rows_kernel<4> : scatter_rows_kernel<1>,
         {blocks_for(queue, source.size(0), 1), threads_for_row(columns, packs ? 4 : 1, kBlockSize)},
         queue.use<float>(out), queue.use<float>(source), queue.use<SortedKey>(sorted), source.size(0),
         columns, IndexedDim{out.size(0), columns});
}

void scatter_add(const Tensor& out, const Tensor& source, const Tensor& index, int64_t dim) {
  if (source.numel() == 0) return;
  Queue& queue = Queue::of(out.device());
  const Scatter scatter = plan_scatter(out, source, index, dim);
  const int64_t* indices = queue.use<int64_t>(index);
  visit_dtype(out.dtype(), [&]<class T> {
    if (!scatter.sorts) {
      return launch(queue, scatter_lines_kernel<T>, {blocks_for(queue, scatter.lines.items())}, scatter,
                    queue.use<T>(out), queue.use<T>(source), indices);
    }
    const Tensor sorted = sort_keys(queue, indices, scatter.index_stride, scatter.length);
    if (out.dtype() == kFloat32 && out.dim() == 2 && dim == 0 && out.size(1) == source.size(1) &&
        out.is_contiguous() && source.is_contiguous()) {
      return scatter_rows(queue, out, source, sorted);
    }
    launch(queue, scatter_sorted_kernel<T>, {blocks_for(queue, source.numel())}, scatter, queue.use<T>(out),
           queue.use<T>(source), queue.use<SortedKey>(sorted));
  });
}

RAMET_REGISTER_KERNEL(check_indices, CUDA, check_indices);
RAMET_REGISTER_KERNEL(gather, CUDA, gather);
RAMET_REGISTER_KERNEL(scatter, CUDA, put);
RAMET_REGISTER_KERNEL(scatter_add, CUDA, scatter_add);

}  // namespace
}  // namespace ramet::cuda
