#include <ramet/core/kernels/batch_norm.h>
#include <ramet/core/kernels/convert.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/batch_norm.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/normalization-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

using kernels::Normalizer;

void column_moments(const Tensor& mean, const Tensor& variance, const Tensor& x) {
  visit_floating(x.dtype(), [&]<class T> {
    using Real = ComputeType<T>;
    const int64_t columns = mean.numel();
    const int64_t rows = x.numel() / columns;
    const T* in = x.data_ptr<T>();
    Real* means = mean.data_ptr<Real>();
    Real* variances = variance.data_ptr<Real>();

    // One pass of sums and squares is accurate if it measures from near the mean, which a few rows give.
    const int64_t samples = std::min<int64_t>(rows, 31);
    for_each_pack<T>(columns, [&](int64_t column, auto lanes) {
      PackOf<T> total(0);
      for (int64_t i = 0; i < samples; ++i)
        total += lanes.load(in + (2 * i + 1) * rows / (2 * samples) * columns + column);
      lanes.store(means + column, total / PackOf<T>(samples));
    });
    column_sums<T, 2>(
        x.device(), {.extent = rows, .inner = columns},
        [&](int64_t row, int64_t column, auto lanes) {
          const PackOf<T> deviation = lanes.load(in + row * columns + column) - lanes.load(means + column);
          return std::array{deviation, deviation * deviation};
        },
        [&](int64_t column, const std::array<double, 2>& sums) {
          const double offset = sums[0] / static_cast<double>(rows);
          means[column] = static_cast<Real>(means[column] + offset);
          variances[column] =
              static_cast<Real>(std::max(sums[1] / static_cast<double>(rows) - offset * offset, 0.0));
        });
  });
}

template <class T, class Lanes>
PackOf<T> normalized(const NormalizerView<T>& view, int64_t row, int64_t column, Lanes lanes) {
  return (lanes.load(view.input + row * view.columns + column) - lanes.load(view.mean + column)) *
         lanes.load(view.inverse_std + column);
}

void batch_norm(const Tensor& y, const Tensor& x, const Normalizer& normalizer) {
  visit_floating(x.dtype(), [&]<class T> {
    const NormalizerView<T> view(x, normalizer);
    view.for_each_row([view, out = y.data_ptr<T>()](int64_t row) {
      for_each_pack<T>(view.columns, [&](int64_t c, auto lanes) {
        lanes.store(
            out + row * view.columns + c,
            normalized(view, row, c, lanes) * lanes.load(view.weight + c) + lanes.load(view.bias + c));
      });
    });
  });
}

void batch_norm_parameter_gradients(const Tensor& grad_weight, const Tensor& grad_bias, const Tensor& grad_y,
                                    const Tensor& x, const Normalizer& normalizer) {
  visit_floating(x.dtype(), [&]<class T> {
    const NormalizerView<T> view(x, normalizer);
    view.parameter_gradients(
        grad_weight, grad_bias, grad_y.data_ptr<T>(),
        [&](int64_t row, int64_t c, auto lanes) { return normalized(view, row, c, lanes); });
  });
}

void batch_norm_input_gradient(const Tensor& grad_x, const Tensor& grad_y, const Tensor& x,
                               const Normalizer& normalizer, const Tensor& grad_weight,
                               const Tensor& grad_bias, double share) {
  visit_floating(x.dtype(), [&]<class T> {
    using Real = ComputeType<T>;
    using V = PackOf<T>;
    const NormalizerView<T> view(x, normalizer);
    view.for_each_row([view, fraction = static_cast<Real>(share), out = grad_x.data_ptr<T>(),
                       grads = grad_y.data_ptr<T>(), weight_grads = grad_weight.data_ptr<Real>(),
                       bias_grads = grad_bias.data_ptr<Real>()](int64_t row) {
      for_each_pack<T>(view.columns, [&](int64_t c, auto lanes) {
        const V through_statistics =
            lanes.load(bias_grads + c) + normalized(view, row, c, lanes) * lanes.load(weight_grads + c);
        const V grad = lanes.load(grads + row * view.columns + c) - V(fraction) * through_statistics;
        lanes.store(out + row * view.columns + c,
                    grad * lanes.load(view.inverse_std + c) * lanes.load(view.weight + c));
      });
    });
  });
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
RAMET_REGISTER_SIMD_KERNEL(column_moments);
RAMET_REGISTER_SIMD_KERNEL(batch_norm);
RAMET_REGISTER_SIMD_KERNEL(batch_norm_parameter_gradients);
RAMET_REGISTER_SIMD_KERNEL(batch_norm_input_gradient);
}  // namespace ramet::cpu
#endif
