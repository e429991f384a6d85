// Softmax, one row at a time.

#include <ramet/core/kernels/reductions.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/softmax.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/softmax_math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kExpCost = 8;

/// Calls `body(offset, size)` for each row of `x`.
template <class Body>
void for_each_row(const Tensor& x, const Body& body) {
  if (x.numel() == 0) return;
  const int64_t size = x.size(-1);
  parallel_for_each(x.device(), x.numel() / size, size * kExpCost,
                    [&](int64_t row) { body(row * size, size); });
}

void softmax(const Tensor& y, const Tensor& x, bool log) {
  visit_floating(x.dtype(), [&]<class T> {
    using V = PackOf<T>;
    const T* in = x.data_ptr<T>();
    T* out = y.data_ptr<T>();
    for_each_row(x, [&](int64_t offset, int64_t size) {
      const RowNormalizer row = normalizer_of(in + offset, size, highest_of(in + offset, size));
      const double total = row.total == 0 ? 1 : row.total;  // A fully masked row.
      const V shift(row.shift);
      const V correction(log ? std::log(total) : 1 / total);
      for_each_pack<T>(size, [&](int64_t i, auto lanes) {
        const V shifted = lanes.load(in + offset + i) - shift;
        lanes.store(out + offset + i, log ? shifted - correction : quick_exp(shifted) * correction);
      });
    });
  });
}

void softmax_backward(const Tensor& grad_x, const Tensor& grad_y, const Tensor& y, bool log) {
  visit_floating(y.dtype(), [&]<class T> {
    using V = PackOf<T>;
    T* out = grad_x.data_ptr<T>();
    const T* grads = grad_y.data_ptr<T>();
    const T* results = y.data_ptr<T>();
    for_each_row(y, [&](int64_t offset, int64_t size) {
      const V total(sum_over<T>(size, [&](int64_t i, auto lanes) {
        const V grad = lanes.load(grads + offset + i);
        return log ? grad : grad * lanes.load(results + offset + i);
      }));
      for_each_pack<T>(size, [&](int64_t i, auto lanes) {
        const V grad = lanes.load(grads + offset + i);
        const V result = lanes.load(results + offset + i);
        lanes.store(out + offset + i, log ? grad - exp(result) * total : result * (grad - total));
      });
    });
  });
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
RAMET_REGISTER_SIMD_KERNEL(softmax);
RAMET_REGISTER_SIMD_KERNEL(softmax_backward);
}  // namespace ramet::cpu
#endif
