#include <ramet/core/kernels/layer_norm.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/layer_norm.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/normalization-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

using kernels::Normalizer;

template <class T, class Lanes>
PackOf<T> centered(const NormalizerView<T>& view, int64_t row, int64_t column, Lanes lanes) {
  return lanes.load(view.input + row * view.columns + column) - PackOf<T>(view.mean[row]);
}

template <class T, class Lanes>
PackOf<T> normalized(const NormalizerView<T>& view, int64_t row, int64_t column, Lanes lanes) {
  return centered(view, row, column, lanes) * PackOf<T>(view.inverse_std[row]);
}

template <class T, class Term>
double row_mean(const NormalizerView<T>& view, const Term& term) {
  return sum_over<T>(view.columns, term) / static_cast<double>(view.columns);
}

void layer_norm(const Tensor& y, const Tensor& x, const Normalizer& normalizer, double eps) {
  visit_floating(x.dtype(), [&]<class T> {
    using Real = ComputeType<T>;
    const NormalizerView<T> view(x, normalizer);
    view.for_each_row([view, eps, centers = normalizer.centered, out = y.data_ptr<T>()](int64_t row) {
      const int64_t offset = row * view.columns;
      view.mean[row] = static_cast<Real>(
          centers ? row_mean(view, [&](int64_t c, auto lanes) { return lanes.load(view.input + offset + c); })
                  : 0);
      const double variance = row_mean(view, [&](int64_t c, auto lanes) {
        const PackOf<T> deviation = centered(view, row, c, lanes);
        return deviation * deviation;
      });
      view.inverse_std[row] = static_cast<Real>(1 / std::sqrt(variance + eps));
      for_each_pack<T>(view.columns, [&](int64_t c, auto lanes) {
        lanes.store(out + offset + c, lanes.load(view.bias + c) +
                                          lanes.load(view.weight + c) * normalized(view, row, c, lanes));
      });
    });
  });
}

void layer_norm_parameter_gradients(const Tensor& grad_weight, const Tensor& grad_bias, const Tensor& grad_y,
                                    const Tensor& x, const Normalizer& normalizer) {
  visit_floating(x.dtype(), [&]<class T> {
    const NormalizerView<T> view(x, normalizer);
    view.parameter_gradients(
        grad_weight, grad_bias, grad_y.data_ptr<T>(),
        [&](int64_t row, int64_t c, auto lanes) { return normalized(view, row, c, lanes); });
  });
}

void layer_norm_input_gradient(const Tensor& grad_x, const Tensor& grad_y, const Tensor& x,
                               const Normalizer& normalizer) {
  visit_floating(x.dtype(), [&]<class T> {
    using V = PackOf<T>;
    const NormalizerView<T> view(x, normalizer);
    view.for_each_row([view, centers = normalizer.centered, out = grad_x.data_ptr<T>(),
                       grads = grad_y.data_ptr<T>()](int64_t row) {
      const int64_t offset = row * view.columns;
      const auto scaled_grad = [&](int64_t c, auto lanes) {
        return lanes.load(grads + offset + c) * lanes.load(view.weight + c);
      };
      const V through_mean(centers ? row_mean(view, scaled_grad) : 0);
      const V through_variance(row_mean(view, [&](int64_t c, auto lanes) {
        return scaled_grad(c, lanes) * normalized(view, row, c, lanes);
      }));
      for_each_pack<T>(view.columns, [&](int64_t c, auto lanes) {
        const V grad =
            scaled_grad(c, lanes) - through_mean - normalized(view, row, c, lanes) * through_variance;
        lanes.store(out + offset + c, grad * V(view.inverse_std[row]));
      });
    });
  });
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
RAMET_REGISTER_SIMD_KERNEL(layer_norm);
RAMET_REGISTER_SIMD_KERNEL(layer_norm_parameter_gradients);
RAMET_REGISTER_SIMD_KERNEL(layer_norm_input_gradient);
}  // namespace ramet::cpu
#endif
