// Copies between any strides and dtypes.

#include <ramet/core/cpu/convert.h>
#include <ramet/core/cpu/strided_loop.h>
#include <ramet/core/cpu/transpose.h>
#include <ramet/core/kernels/convert.h>
#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/kernels/factories.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/convert.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/simd-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

template <class To, class From>
void convert_packs(void* to, const void* from, int64_t count) {
  for_each_pack<To>(count, [&](int64_t i, auto lanes) {
    lanes.store(static_cast<To*>(to) + i, lanes.load(static_cast<const From*>(from) + i));
  });
}

/// Between float32 and a 16-bit float, the conversions of mixed precision.
void convert_floats(void* to, DType to_dtype, const void* from, DType from_dtype, int64_t count) {
  if (to_dtype == kBFloat16) return convert_packs<BFloat16, float>(to, from, count);
  if (to_dtype == kFloat16) return convert_packs<Float16, float>(to, from, count);
  if (from_dtype == kBFloat16) return convert_packs<float, BFloat16>(to, from, count);
  convert_packs<float, Float16>(to, from, count);
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
namespace {

HWY_EXPORT(convert_floats);

template <class Wide, class Narrow>
constexpr bool kWidensHalf = std::is_same_v<Wide, float> && !std::is_arithmetic_v<Narrow>;

template <class To, class From>
void convert_run(void* to, int64_t to_stride, const void* from, int64_t from_stride, int64_t count) {
  auto* out = static_cast<To*>(to);
  const auto* in = static_cast<const From*>(from);
  if (to_stride == 1 && from_stride == 0) {
    std::fill_n(out, count, kernels::convert<To>(*in));
  } else if (to_stride != 1 || from_stride != 1) {
    for (int64_t i = 0; i < count; ++i) out[i * to_stride] = kernels::convert<To>(in[i * from_stride]);
  } else if constexpr (std::is_same_v<To, From>) {
    std::memmove(out, in, count * sizeof(To));
  } else if constexpr (kWidensHalf<To, From> || kWidensHalf<From, To>) {
    HWY_DYNAMIC_DISPATCH(convert_floats)(out, dtype_of<To>(), in, dtype_of<From>(), count);
  } else {
    std::transform(in, in + count, out, [](From value) { return kernels::convert<To>(value); });
  }
}

void convert_into(const Tensor& out, const void* source, DType dtype, const Dims& strides) {
  const kernels::StridedShape<2> shape(out.sizes(), {out.strides(), strides});
  if (dtype == out.dtype() && copy_transposed(out, source, shape)) return;
  const Converter converter = converter_for(out.dtype(), dtype);
  auto* to = static_cast<std::byte*>(out.data_ptr());
  const auto* from = static_cast<const std::byte*>(source);
  const int64_t to_size = element_size(out.dtype());
  const int64_t from_size = element_size(dtype);
  parallel_for_each_run(out.device(), shape, [&](const auto& offsets, int64_t count) {
    converter(to + offsets[0] * to_size, shape.strides[0].back(), from + offsets[1] * from_size,
              shape.strides[1].back(), count);
  });
}

void copy(Device /*owner*/, const Tensor& out, const Tensor& source) {
  convert_into(out, source.data_ptr(), source.dtype(), broadcast_strides(source, out.sizes()));
}

void fill(const Tensor& out, Scalar value) {
  visit_compute(kernels::compute_dtype(value.dtype()), [&]<class T> {
    const T plain = value.to<T>();
    convert_into(out, &plain, dtype_of<T>(), Dims::filled(out.sizes().size(), 0));
  });
}

void arange(const Tensor& out, Scalar start, Scalar step) {
  const bool integral = start.dtype() != kFloat64 && step.dtype() != kFloat64;
  visit_dtype(out.dtype(), [&]<class T> {
    T* values = out.data_ptr<T>();
    parallel_for_each(out.device(), out.numel(), 1, [&](int64_t i) {
      values[i] = integral
                      ? kernels::convert<T>(start.to<int64_t>() + i * step.to<int64_t>())
                      : kernels::convert<T>(start.to<double>() + static_cast<double>(i) * step.to<double>());
    });
  });
}

RAMET_REGISTER_KERNEL(copy, CPU, copy);
RAMET_REGISTER_KERNEL(fill, CPU, fill);
RAMET_REGISTER_KERNEL(arange, CPU, arange);

}  // namespace

Converter converter_for(DType to, DType from) {
  Converter converter = nullptr;
  visit_dtype(to,
              [&]<class To> { visit_dtype(from, [&]<class From> { converter = convert_run<To, From>; }); });
  return converter;
}

}  // namespace ramet::cpu
#endif
