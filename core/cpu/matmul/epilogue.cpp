#include <ramet/core/cpu/matmul/epilogue.h>
#include <ramet/core/cpu/runtime/onednn.h>
#include <ramet/core/kernels/unary_functors.h>
#include <ramet/core/threads.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/matmul/epilogue.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/simd_math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

/// `functors::Gelu`, with one exponential for both the value and the derivative.
struct ExactGelu {
  static constexpr double kInvSqrt2 = functors::Gelu::kInvSqrt2;

  static Pack bell(Pack x) { return quick_exp(Pack(-0.5) * x * x); }
  static Pack normal_cdf(Pack x) {
    const Pack tail = Pack(0.5) * scaled_erfc(abs(x) * Pack(kInvSqrt2)) * bell(x);
    return select(x < Pack(0), tail, Pack(1) - tail);
  }
  static Pack value(Pack x, const functors::Constants<Pack>& /*none*/) { return x * normal_cdf(x); }
  static Pack gradient(Pack grad, Pack x, const functors::Constants<Pack>& /*none*/) {
    return grad * (normal_cdf(x) + x * Pack(kInvSqrt2 * std::numbers::inv_sqrtpi) * bell(x));
  }
};

/// Inlined side by side, the value and the derivative share their work.
template <class F, bool kWritesAux>
void apply_activation(float* out, float* aux, const float* sums, int64_t count) {
  const functors::Constants<Pack> none{Pack(0), Pack(0)};
  for_each_pack<float>(count, [&](int64_t i, auto lanes) {
    const Pack x = lanes.load(sums + i);
    if constexpr (kWritesAux) lanes.store(aux + i, F::gradient(Pack(1), x, none));
    lanes.store(out + i, F::value(x, none));
  });
}

template <bool kRelu>
void apply_derivative(float* out, float* aux, const float* sums, int64_t count) {
  for_each_pack<float>(count, [&](int64_t i, auto lanes) {
    const Pack grad = lanes.load(sums + i);
    const Pack saved = lanes.load(aux + i);
    lanes.store(out + i, kRelu ? functors::Relu::gradient(grad, saved, {grad, grad}) : grad * saved);
  });
}

#if HWY_TARGET == HWY_AVX3
/// A fraction of the instructions of the portable code. It flushes subnormal numbers, as the products of
/// pairs do.
void narrow_natively(void* to, int64_t /*to_stride*/, const void* from, int64_t /*from_stride*/,
                     int64_t count) {
  const hn::Repartition<uint16_t, FloatTag> halves;
  for (int64_t i = 0; i < count; i += 2 * kPackSize) {
    const auto left = static_cast<size_t>(std::min(count - i, 2 * kPackSize));
    const float* sums = static_cast<const float*>(from) + i;
    const auto lower = hn::LoadN(kFloats, sums, left);
    const auto upper = hn::LoadN(kFloats, sums + kPackSize, left - std::min<size_t>(left, kPackSize));
    auto both = hn::Undefined(halves);
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both.raw) : "v"(lower.raw), "v"(upper.raw));
    hn::StoreN(both, halves, static_cast<uint16_t*>(to) + i, left);
  }
}
#endif

/// Only for adjacent elements.
Converter find_narrowing(DType dtype) {
#if HWY_TARGET == HWY_AVX3
  if (dtype == kBFloat16 && has_native_bfloat16()) return narrow_natively;
#endif
  return converter_for(dtype, kFloat32);
}

Epilogue::Function find_function(Activation activation, Epilogue::Pass pass, bool has_aux) {
  if (activation == Activation::None) return nullptr;
  if (pass == Epilogue::Pass::Backward)
    return activation == Activation::Relu ? apply_derivative<true> : apply_derivative<false>;
  if (activation == Activation::Relu) return apply_activation<functors::Relu, false>;
  if (activation == Activation::Gelu)
    return has_aux ? apply_activation<ExactGelu, true> : apply_activation<ExactGelu, false>;
  return has_aux ? apply_activation<functors::GeluTanh, true> : apply_activation<functors::GeluTanh, false>;
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
namespace {

HWY_EXPORT(find_function);
HWY_EXPORT(find_narrowing);

/// 16-bit elements pass through float32 buffers of this length.
constexpr int64_t kBlock = 512;
using Buffer = std::array<float, kBlock>;

}  // namespace

Epilogue::Epilogue(const Tensor& out, Activation activation, Pass pass, const Tensor& aux)
    : out_(static_cast<std::byte*>(out.data_ptr())),
      aux_(aux.defined() ? static_cast<std::byte*>(aux.data_ptr()) : nullptr),
      dtype_(out.dtype()),
      element_size_(element_size(dtype_)),
      pass_(pass),
      function_(HWY_DYNAMIC_DISPATCH(find_function)(activation, pass, aux.defined())),
      widen_(converter_for(kFloat32, dtype_)),
      narrow_(HWY_DYNAMIC_DISPATCH(find_narrowing)(dtype_)) {}

void Epilogue::finish(const float* sums, int64_t offset, int64_t count) const {
  const auto at = [&](std::byte* tensor, int64_t done) { return tensor + (offset + done) * element_size_; };
  if (only_stores()) return narrow_(at(out_, 0), 1, sums, 1, count);
  if (dtype_ == kFloat32) {
    return function_(reinterpret_cast<float*>(at(out_, 0)),
                     aux_ != nullptr ? reinterpret_cast<float*>(at(aux_, 0)) : nullptr, sums, count);
  }
  alignas(64) Buffer results;
  alignas(64) Buffer aux_values;
  for (int64_t done = 0; done < count; done += kBlock) {
    const int64_t size = std::min(kBlock, count - done);
    if (pass_ == Pass::Backward) widen_(aux_values.data(), 1, at(aux_, done), 1, size);
    function_(results.data(), aux_values.data(), sums + done, size);
    if (pass_ == Pass::Forward && aux_ != nullptr) narrow_(at(aux_, done), 1, aux_values.data(), 1, size);
    narrow_(at(out_, done), 1, results.data(), 1, size);
  }
}

void Epilogue::finish(const Tensor& sums) const {
  const auto* elements = static_cast<const std::byte*>(sums.data_ptr());
  // The compiler may fuse other multiplications in a run's last, short pack, so a cut can move a bit.
  const int64_t grain = is_thread_independent() ? kBlock : 1;
  parallel_for(sums.device(), ceil_div(sums.numel(), grain), grain, [&](int64_t first, int64_t last) {
    const int64_t begin = first * grain;
    const int64_t end = std::min(last * grain, sums.numel());
    if (dtype_ == kFloat32)
      return finish(reinterpret_cast<const float*>(elements) + begin, begin, end - begin);
    alignas(64) Buffer wide;
    for (int64_t offset = begin; offset < end; offset += kBlock) {
      const int64_t size = std::min(kBlock, end - offset);
      widen_(wide.data(), 1, elements + offset * element_size_, 1, size);
      finish(wide.data(), offset, size);
    }
  });
}

}  // namespace ramet::cpu
#endif
