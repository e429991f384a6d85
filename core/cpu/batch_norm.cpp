#include <ramet/core/kernels/batch_norm.h>
#include <ramet/core/ops/factories.h>

#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/batch_norm.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/batch_norm-inl.h>
#include <ramet/core/cpu/channel_lines-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

using kernels::BatchNormLayer;

template <class Real>
kernels::StatisticsWriter<Real> writer_of(const Tensor& statistics, const BatchNormLayer& layer) {
  return {statistics, layer,
          [](const Tensor& tensor) { return tensor.defined() ? tensor.data_ptr() : nullptr; }};
}

void batch_norm_measure(const Tensor& statistics, const Tensor& x, const BatchNormLayer& layer) {
  const Lines lines(x);
  const int64_t channels = x.size(1);
  const int64_t rows = x.numel() / channels;
  visit_floating(x.dtype(), [&]<class T> {
    using Real = ComputeType<T>;
    using V = PackOf<T>;
    const T* in = x.data_ptr<T>();
    const Tensor scratch = empty(lines.width(), statistics.options());
    Real* origins = scratch.data_ptr<Real>();

    // One pass of sums and squares is accurate if it measures from near the mean, which a few rows give.
    const int64_t samples = std::min<int64_t>(rows, 31);
    std::fill_n(origins, channels, Real(0));
    for (int64_t i = 0; i < samples; ++i) {
      const T* row = in + (2 * i + 1) * rows / (2 * samples) * channels;
      for_each_pack<T>(channels, [&](int64_t c, auto lanes) {
        lanes.store(origins + c, lanes.load(origins + c) + lanes.load(row + c));
      });
    }
    for (int64_t c = 0; c < channels; ++c) origins[c] /= static_cast<Real>(samples);
    repeat_channels(origins, channels, lines.width());

    const auto writer = writer_of<Real>(statistics, layer);
    lines.sum<T>(
        [=](int64_t offset, int64_t column, auto lanes) {
          const V deviation = load_in_order(in + offset, lanes) - lanes.load(origins + column);
          return std::array{deviation, deviation * deviation};
        },
        [&](int64_t c, double sum, double squares) {
          writer.write_from_sums(c, origins[c], sum, squares, static_cast<double>(rows));
        });
  });
}

void batch_norm_adopt(const Tensor& statistics, const Tensor& mean, const Tensor& variance,
                      const BatchNormLayer& layer) {
  const auto adopt = [&]<class Real>(const Real* means, const Real* variances) {
    const auto writer = writer_of<Real>(statistics, layer);
    for (int64_t c = 0; c < statistics.size(1); ++c) writer.write(c, means[c], variances[c]);
  };
  if (mean.dtype() == kFloat64) return adopt(mean.data_ptr<double>(), variance.data_ptr<double>());
  adopt(mean.data_ptr<float>(), variance.data_ptr<float>());
}

void batch_norm(const Tensor& y, const Tensor& zeroed, const Tensor& x, const Tensor& statistics,
                const Tensor& residual, bool relu) {
  const Lines lines(x);
  visit_floating(x.dtype(), [&]<class T> {
    using V = PackOf<T>;
    const Tensor table = Coefficients<T>::table(statistics, lines.width());
    lines.for_each<T>([relu, norm = Coefficients<T>(table), out = y.data_ptr<T>(), in = x.data_ptr<T>(),
                       added = elements_or_null<T>(residual),
                       bits = elements_or_null<uint8_t>(zeroed)](int64_t offset, int64_t column, auto lanes) {
      V values = norm.normalized(load_in_order(in + offset, lanes), column, lanes);
      if (added != nullptr) values += load_in_order(added + offset, lanes);
      if (bits != nullptr) store_bits<T>(bits, offset, values <= V(0));
      lanes.store(out + offset, relu ? through_relu(values, values) : values);
    });
  });
}

void batch_norm_parameter_gradients(const Tensor& grad_weight, const Tensor& grad_bias, const Tensor& passed,
                                    const kernels::BatchNormOutputGradient& output, const Tensor& x,
                                    const Tensor& statistics) {
  const Lines lines(x);
  visit_floating(x.dtype(), [&]<class T> {
    using Real = ComputeType<T>;
    using V = PackOf<T>;
    const Tensor table = Coefficients<T>::table(statistics, lines.width());
    const Real* inverse_std = statistics.data_ptr<Real>() + kernels::kInverseStd * x.size(1);
    lines.sum<T>(
        [relu = output.relu, norm = Coefficients<T>(table), out = elements_or_null<T>(passed),
         grads = output.grad.data_ptr<T>(), more = elements_or_null<T>(output.second_term),
         bits = elements_or_null<uint8_t>(output.zeroed),
         in = x.data_ptr<T>()](int64_t offset, int64_t column, auto lanes) {
          const V input = load_in_order(in + offset, lanes);
          V grad = load_in_order(grads + offset, lanes);
          if (more != nullptr) grad += load_in_order(more + offset, lanes);
          if (bits != nullptr) {
            grad = select(load_bits<T>(bits, offset), V(0), grad);
          } else if (relu) {
            grad = through_relu(norm.normalized(input, column, lanes), grad);
          }
          const V centered = norm.centered(input, column, lanes);
          if (out != nullptr) {
            lanes.store(out + offset, grad);
            if constexpr (!std::is_same_v<T, Real>) grad = lanes.load(out + offset);  // As it was rounded.
          }
          return std::array{grad * centered, grad};
        },
        [&, of_weight = grad_weight.data_ptr<Real>(), of_bias = grad_bias.data_ptr<Real>()](
            int64_t c, double weighted, double plain) {
          of_weight[c] = static_cast<Real>(weighted * inverse_std[c]);
          of_bias[c] = static_cast<Real>(plain);
        });
  });
}

void batch_norm_input_gradient(const Tensor& grad_x, const Tensor& grad, bool relu,
                               const kernels::BatchNormBackward& backward) {
  const Lines lines(grad);
  visit_floating(grad.dtype(), [&]<class T> {
    using V = PackOf<T>;
    const Tensor table = Coefficients<T>::table(backward.statistics, lines.width(), &backward);
    lines.for_each<T>([relu, norm = Coefficients<T>(table), out = grad_x.data_ptr<T>(),
                       grads = grad.data_ptr<T>(),
                       in = backward.x.data_ptr<T>()](int64_t offset, int64_t column, auto lanes) {
      const V input = load_in_order(in + offset, lanes);
      V passed = load_in_order(grads + offset, lanes);
      if (relu) passed = through_relu(norm.normalized(input, column, lanes), passed);
      lanes.store(out + offset, norm.input_gradient(column, lanes)(passed, input));
    });
  });
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
RAMET_REGISTER_SIMD_KERNEL(batch_norm_measure);
RAMET_REGISTER_SIMD_KERNEL(batch_norm_adopt);
RAMET_REGISTER_SIMD_KERNEL(batch_norm);
RAMET_REGISTER_SIMD_KERNEL(batch_norm_parameter_gradients);
RAMET_REGISTER_SIMD_KERNEL(batch_norm_input_gradient);
}  // namespace ramet::cpu
#endif
