#include <ramet/core/kernels/gating.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/gating.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/rounding-inl.h>
#include <ramet/core/cpu/simd_math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kGatingBlock = 1024;

/// Calls `body(i, lanes)` for each pack of `x`. Threads take whole blocks, so the packs do not depend on
/// them.
template <class T, class Body>
void for_each_pack_of(const Tensor& x, const Body& body) {
  const int64_t count = x.numel();
  parallel_for_each(x.device(), ceil_div(count, kGatingBlock), 4 * kGatingBlock, [&](int64_t block) {
    const int64_t first = block * kGatingBlock;
    for_each_pack<T>(std::min(kGatingBlock, count - first),
                     [&](int64_t i, auto lanes) { body(first + i, lanes); });
  });
}

void gating(const Tensor& out, const Tensor& gate, const Tensor& value, kernels::Gate activation) {
  visit_floating(out.dtype(), [&]<class T> {
    using V = PackOf<T>;
    T* results = out.data_ptr<T>();
    const T* gates = gate.data_ptr<T>();
    const T* values = value.data_ptr<T>();
    kernels::visit_gate(activation, [&]<class F> {
      for_each_pack_of<T>(out, [&](int64_t i, auto lanes) {
        const functors::Constants<V> none{V(0), V(0)};
        lanes.store(results + i,
                    rounded_to<T>(F::value(lanes.load(gates + i), none)) * lanes.load(values + i));
      });
    });
  });
}

void gating_backward(const Tensor& grad_gate, const Tensor& grad_value, const Tensor& grad,
                     const Tensor& gate, const Tensor& value, kernels::Gate activation) {
  visit_floating(grad.dtype(), [&]<class T> {
    using V = PackOf<T>;
    T* to_gates = grad_gate.data_ptr<T>();
    T* to_values = grad_value.data_ptr<T>();
    const T* grads = grad.data_ptr<T>();
    const T* gates = gate.data_ptr<T>();
    const T* values = value.data_ptr<T>();
    kernels::visit_gate(activation, [&]<class F> {
      for_each_pack_of<T>(grad, [&](int64_t i, auto lanes) {
        const functors::Constants<V> none{V(0), V(0)};
        const V given = lanes.load(grads + i);
        const V x = lanes.load(gates + i);
        lanes.store(to_gates + i, F::gradient(rounded_to<T>(given * lanes.load(values + i)), x, none));
        lanes.store(to_values + i, given * rounded_to<T>(F::value(x, none)));
      });
    });
  });
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
RAMET_REGISTER_SIMD_KERNEL(gating);
RAMET_REGISTER_SIMD_KERNEL(gating_backward);
}  // namespace ramet::cpu
#endif
