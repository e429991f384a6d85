#include <ramet/core/cpu/strided_loop.h>
#include <ramet/core/kernels/rotation.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/rotation.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/rounding-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

template <class T, class Real>
void rotate_row(T* out, const T* x, const Real* cos, const Real* sin, bool backwards, int64_t half) {
  using V = PackOf<T>;
  for_each_pack<T>(half, [&](int64_t i, auto lanes) {
    const V first = lanes.load(x + i);
    const V second = lanes.load(x + half + i);
    const V cosine = lanes.load(cos + i);
    const V sine = lanes.load(sin + i);
    if (backwards) {
      lanes.store(out + i, rounded_to<T>(first * cosine) + rounded_to<T>(second * sine));
      lanes.store(out + half + i, rounded_to<T>(second * cosine) - rounded_to<T>(first * sine));
    } else {
      lanes.store(out + i, first * cosine - second * sine);
      lanes.store(out + half + i, second * cosine + first * sine);
    }
  });
}

void rotation(const Tensor& out, const Tensor& x, const Tensor& cos, const Tensor& sin, bool backwards) {
  const kernels::StridedShape<3> rows = kernels::rotated_rows(out, x);
  const int64_t half = x.size(-1) / 2;
  visit_floating(x.dtype(), [&]<class T> {
    using Real = ComputeType<T>;
    T* results = out.data_ptr<T>();
    const T* features = x.data_ptr<T>();
    const Real* cosines = cos.data_ptr<Real>();
    const Real* sines = sin.data_ptr<Real>();
    parallel_for(out.device(), rows.sizes.product(), 2 * half, [&](int64_t begin, int64_t end) {
      for_each_run(rows, begin, end, [&](const auto& offsets, int64_t count) {
        for (int64_t row = 0; row < count; ++row) {
          const auto at = [&](size_t operand) {
            return offsets[operand] + row * rows.strides[operand].back();
          };
          rotate_row(results + at(0), features + at(1), cosines + at(2), sines + at(2), backwards, half);
        }
      });
    });
  });
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
RAMET_REGISTER_SIMD_KERNEL(rotation);
}  // namespace ramet::cpu
#endif
