#include <ramet/core/cpu/strided_loop.h>
#include <ramet/core/kernels/convert.h>
#include <ramet/core/kernels/indexing.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/visit_dtype.h>

#include <cstring>
#include <numeric>

namespace ramet::cpu {
namespace {

void check_indices(const Tensor& indices, const kernels::IndexRange& range) {
  const auto* values = indices.data_ptr<int64_t>();
  for (int64_t i = 0, count = indices.numel(); i < count; ++i) {
    if ((values[i] < range.lowest() || values[i] >= range.size) && values[i] != range.ignored) {
      kernels::throw_out_of_range(range, values[i], i);
    }
  }
}

/// The strides of the indexed tensor with `dim` left to the index.
Dims strides_without(const Tensor& indexed, int64_t dim) {
  Dims strides = indexed.strides();
  strides[dim] = 0;
  return strides;
}

void gather(const Tensor& out, const Tensor& x, const Tensor& index, int64_t dim) {
  const kernels::StridedShape<3> shape(out.sizes(),
                                       {out.strides(), strides_without(x, dim), index.strides()});
  const int64_t out_step = shape.strides[0].back();
  const int64_t x_step = shape.strides[1].back();
  const int64_t index_step = shape.strides[2].back();
  const int64_t jump = x.stride(dim);
  const auto* indices = index.data_ptr<int64_t>();
  visit_bits(x.dtype(), [&]<class Bits> {
    auto* results = static_cast<Bits*>(out.data_ptr());
    const auto* values = static_cast<const Bits*>(x.data_ptr());
    parallel_for_each_run(out.device(), shape, [&](const auto& offsets, int64_t count) {
      Bits* to = results + offsets[0];
      const Bits* from = values + offsets[1];
      const int64_t* at = indices + offsets[2];
      if (index_step == 0 && out_step == 1 && x_step == 1) {
        std::memcpy(to, from + *at * jump, count * sizeof(Bits));
        return;
      }
      for (int64_t i = 0; i < count; ++i)
        std::memcpy(to + i * out_step, from + i * x_step + at[i * index_step] * jump, sizeof(Bits));
    });
  });
}

template <class T, class Put>
void scatter_part(T* out, const T* source, const int64_t* index, const kernels::StridedShape<3>& shape,
                  int64_t jump, const Put& put) {
  const int64_t source_step = shape.strides[0].back();
  const int64_t out_step = shape.strides[1].back();
  const int64_t index_step = shape.strides[2].back();
  for_each_run(shape, 0, shape.sizes.product(), [&](const auto& offsets, int64_t count) {
    const T* from = source + offsets[0];
    const int64_t* at = index + offsets[2];
    if (index_step == 0 && out_step == 1 && source_step == 1) {
      T* row = out + offsets[1] + *at * jump;
      for (int64_t i = 0; i < count; ++i) put(row[i], from[i]);
      return;
    }
    for (int64_t i = 0; i < count; ++i)
      put(out[offsets[1] + i * out_step + at[i * index_step] * jump], from[i * source_step]);
  });
}

/// Calls `put(element of out, element of source)`, in the order of `dim`.
template <class T, class Put>
void scatter_by(const Tensor& out, const Tensor& source, const Tensor& index, int64_t dim, const Put& put) {
  if (source.numel() == 0) return;
  // Threads share out another dimension than `dim`, so no two of them write to the same element.
  Dims others = source.sizes();
  others[dim] = 1;
  const auto shared = static_cast<size_t>(std::ranges::max_element(others) - others.begin());
  const std::array strides = {source.strides(), strides_without(out, dim), index.strides()};
  parallel_for(
      out.device(), others[shared], source.numel() / others[shared], [&](int64_t begin, int64_t end) {
        Dims sizes = source.sizes();
        if (others[shared] > 1) sizes[shared] = end - begin;
        scatter_part(
            out.data_ptr<T>() + begin * strides[1][shared], source.data_ptr<T>() + begin * strides[0][shared],
            index.data_ptr<int64_t>() + begin * strides[2][shared], {sizes, strides}, out.stride(dim), put);
      });
}

void scatter(const Tensor& out, const Tensor& source, const Tensor& index, int64_t dim) {
  visit_dtype(out.dtype(), [&]<class T> {
    scatter_by<T>(out, source, index, dim, [](T& element, T value) { element = value; });
  });
}

void scatter_add(const Tensor& out, const Tensor& source, const Tensor& index, int64_t dim) {
  visit_dtype(out.dtype(), [&]<class T> {
    scatter_by<T>(out, source, index, dim, [](T& total, T term) {
      total = kernels::convert<T>(kernels::convert<ComputeType<T>>(total) +
                                  kernels::convert<ComputeType<T>>(term));
    });
  });
}

kernels::Distinct distinct(const Tensor& keys) {
  const std::span<const int64_t> given(keys.data_ptr<int64_t>(), keys.numel());
  const Tensor values = keys.clone();
  auto* first = values.data_ptr<int64_t>();
  std::sort(first, first + given.size());
  int64_t* last = std::unique(first, first + given.size());
  const Tensor inverse = empty_like(keys);
  std::ranges::transform(given, inverse.data_ptr<int64_t>(),
                         [&](int64_t key) { return std::lower_bound(first, last, key) - first; });
  return {values.slice(0, 0, last - first), inverse};
}

RAMET_REGISTER_KERNEL(check_indices, CPU, check_indices);
RAMET_REGISTER_KERNEL(gather, CPU, gather);
RAMET_REGISTER_KERNEL(scatter, CPU, scatter);
RAMET_REGISTER_KERNEL(scatter_add, CPU, scatter_add);
RAMET_REGISTER_KERNEL(distinct, CPU, distinct);

}  // namespace
}  // namespace ramet::cpu
