#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/kernels/factories.h>
#include <ramet/core/op.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/factory_support.h>
#include <ramet/core/ops/value_range.h>
#include <ramet/core/runtime/allocator.h>
#include <ramet/core/strides.h>

#include <algorithm>
#include <cmath>

namespace ramet {
namespace {

void check_sizes(const Op& op, const Dims& sizes) {
  op.check(std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; }),
           "the sizes {} hold a negative number", sizes);
}

DType default_dtype_for(Scalar value) { return value.dtype() == kFloat64 ? kFloat32 : value.dtype(); }

Tensor filled(const Op& op, const Tensor& out, Scalar value, const TensorOptions& options) {
  check_fits(op.name(), value, out.dtype());
  return finish_factory(op, out.fill_(value), options);
}

}  // namespace

Tensor start_factory(const Op& op, const Dims& sizes, const TensorOptions& options, DType default_dtype,
                     MemoryFormat format) {
  check_sizes(op, sizes);
  return empty_strided(
      sizes, dense_strides(sizes, format),
      {options.has_dtype() ? options.dtype() : default_dtype, options.device(), options.layout()});
}

Tensor start_factory_like(const Tensor& like, const TensorOptions& options) {
  return empty_strided(like.sizes(), dense_strides_like(like),
                       {options.has_dtype() ? options.dtype() : like.dtype(),
                        options.has_device() ? options.device() : like.device(), options.layout()});
}

Tensor finish_factory(const Op& op, Tensor out, const TensorOptions& options) {
  if (options.requires_grad()) out.set_requires_grad();
  return op.done(std::move(out));
}

Tensor tensor_over(const Op& op, void* data, const Dims& sizes, const Dims& strides,
                   const TensorOptions& options, std::shared_ptr<const void> owner) {
  check_sizes(op, sizes);
  op.check(strides.size() == sizes.size(), "the sizes {} need {} strides, but those are {}", sizes,
           sizes.size(), strides);
  op.check(std::ranges::all_of(strides, [](int64_t stride) { return stride >= 0; }),
           "the strides {} hold a negative one; make a contiguous copy first", strides);
  const TensorOptions dense(options.dtype(), options.has_device() ? options.device() : Device(kCPU));
  const int64_t width = element_size(dense.dtype());
  int64_t bytes = sizes.product() == 0 ? 0 : width;
  for (size_t dim = 0; bytes > 0 && dim < sizes.size(); ++dim) {
    int64_t reach = 0;
    op.check(!__builtin_mul_overflow(sizes[dim] - 1, strides[dim], &reach) &&
                 !__builtin_mul_overflow(reach, width, &reach) &&
                 !__builtin_add_overflow(bytes, reach, &bytes),
             "the sizes {} and strides {} span more than 2^63 bytes", sizes, strides);
  }
  op.check(data != nullptr || bytes == 0, "the pointer is null");
  op.check(reinterpret_cast<uintptr_t>(data) % width == 0, "the pointer is not aligned for {}",
           dense.dtype());
  return make_dense(std::make_shared<detail::Storage>(data, bytes, std::move(owner)), sizes, strides, dense);
}

Tensor empty(const Dims& sizes, const TensorOptions& options, MemoryFormat format) {
  const Op op("empty", {}, {{"sizes", sizes}});
  return finish_factory(op, start_factory(op, sizes, options, kFloat32, format), options);
}

Tensor full(const Dims& sizes, Scalar value, const TensorOptions& options) {
  const Op op("full", {}, {{"sizes", sizes}, {"value", value}});
  return filled(op, start_factory(op, sizes, options, default_dtype_for(value)), value, options);
}

Tensor zeros(const Dims& sizes, const TensorOptions& options) { return full(sizes, 0.0, options); }
Tensor ones(const Dims& sizes, const TensorOptions& options) { return full(sizes, 1.0, options); }

Tensor empty_like(const Tensor& like, const TensorOptions& options) {
  const Op op("empty_like", {like}, {}, Op::kSparseToo);
  return finish_factory(op, start_factory_like(like, options), options);
}

Tensor full_like(const Tensor& like, Scalar value, const TensorOptions& options) {
  const Op op("full_like", {like}, {{"value", value}}, Op::kSparseToo);
  return filled(op, start_factory_like(like, options), value, options);
}

Tensor zeros_like(const Tensor& like, const TensorOptions& options) { return full_like(like, 0, options); }
Tensor ones_like(const Tensor& like, const TensorOptions& options) { return full_like(like, 1, options); }

Tensor eye(int64_t size, const TensorOptions& options) {
  const Op op("eye", {}, {{"size", Scalar(size)}});
  const Tensor out = start_factory(op, {size, size}, options, kFloat32).zero_();
  out.flatten().slice(0, 0, out.numel(), size + 1).fill_(1);
  return finish_factory(op, out, options);
}

Tensor arange(Scalar end, const TensorOptions& options) { return arange(0, end, 1, options); }
Tensor arange(Scalar start, Scalar end, const TensorOptions& options) {
  return arange(start, end, 1, options);
}

Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options) {
  const Op op("arange", {}, {{"start", start}, {"end", end}, {"step", step}});
  const bool integral = start.dtype() != kFloat64 && end.dtype() != kFloat64 && step.dtype() != kFloat64;
  const long double span = integral ? static_cast<long double>(end.to<int64_t>()) - start.to<int64_t>()
                                    : end.to<double>() - start.to<double>();
  const double count = std::ceil(static_cast<double>(span) / step.to<double>());
  op.check(count >= 0 && count < 0x1p62, "steps of {} do not lead from {} to {}", step.to<double>(),
           start.to<double>(), end.to<double>());
  const Tensor out = start_factory(op, static_cast<int64_t>(count), options, integral ? kInt64 : kFloat32);
  kernels::arange(out, start, step);
  return finish_factory(op, out, options);
}

Tensor linspace(double start, double end, int64_t steps, const TensorOptions& options) {
  const Op op("linspace", {}, {{"start", Scalar(start)}, {"end", Scalar(end)}, {"steps", Scalar(steps)}});
  const Tensor out = start_factory(op, steps, options, kFloat32);
  if (steps > 0) check_fits(op.name(), start, out.dtype());
  if (steps > 1) check_fits(op.name(), end, out.dtype());
  kernels::arange(out, start, steps > 1 ? (end - start) / static_cast<double>(steps - 1) : 0.0);
  if (steps > 1) out[-1].fill_(end);
  return finish_factory(op, out, options);
}

std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors, std::string_view indexing) {
  const Op op("meshgrid", std::vector<Operand>(vectors.begin(), vectors.end()), {}, Op::kComposed);
  op.check(indexing == "ij" || indexing == "xy", R"(indexing must be "ij" or "xy", but is {:?})", indexing);
  op.check(!vectors.empty() && vectors.size() <= Dims::kCapacity, "it takes 1 to {} vectors, but got {}",
           Dims::kCapacity, vectors.size());
  const auto dim_of = [&](size_t i) { return indexing == "xy" && vectors.size() > 1 && i < 2 ? 1 - i : i; };
  Dims grid = Dims::filled(vectors.size(), 1);
  for (size_t i = 0; i < vectors.size(); ++i) {
    op.check(vectors[i].dim() <= 1, "tensor {} is no vector, but has sizes {}", i, vectors[i].sizes());
    op.check(vectors[i].dtype() == vectors[0].dtype(), "the vectors must have one dtype, but have {} and {}",
             vectors[0].dtype(), vectors[i].dtype());
    grid[dim_of(i)] = vectors[i].numel();
  }
  std::vector<Tensor> expanded;
  for (size_t i = 0; i < vectors.size(); ++i) {
    Dims sizes = Dims::filled(vectors.size(), 1);
    sizes[dim_of(i)] = vectors[i].numel();
    expanded.push_back(vectors[i].reshape(sizes).expand(grid));
  }
  return expanded;
}

Tensor detail::tensor_from(const Tensor& values, DType dtype, const TensorOptions& options) {
  if (dtype != values.dtype() && !is_floating_point(dtype)) {
    const auto check_each = [&](const auto* first) {
      for (const auto value : std::span(first, values.numel())) check_fits("tensor", value, dtype);
    };
    values.is_floating_point() ? check_each(values.data_ptr<double>())
                               : check_each(values.data_ptr<int64_t>());
  }
  return values.to(options.device(), dtype, /*copy=*/true).set_requires_grad(options.requires_grad());
}

Tensor from_blob(void* data, const Dims& sizes, const TensorOptions& options,
                 std::shared_ptr<const void> owner) {
  return detail::strided_blob(data, sizes, dense_strides(sizes), options, std::move(owner));
}

Tensor detail::strided_blob(void* data, const Dims& sizes, const Dims& strides, const TensorOptions& options,
                            std::shared_ptr<const void> owner) {
  const Op op("from_blob", {}, {{"sizes", sizes}});
  return finish_factory(op, tensor_over(op, data, sizes, strides, options, std::move(owner)), options);
}

}  // namespace ramet
