// What batch norm and layer norm share.

#if defined(RAMET_CORE_CPU_NORMALIZATION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_NORMALIZATION_INL_H
#undef RAMET_CORE_CPU_NORMALIZATION_INL_H
#else
#define RAMET_CORE_CPU_NORMALIZATION_INL_H
#endif

#include <ramet/core/cpu/column_sums-inl.h>
#include <ramet/core/kernels/normalization.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

/// A `Normalizer` as pointers, with the shape of the matrix that it normalises.
template <class T>
struct NormalizerView {
  using Real = ComputeType<T>;

  NormalizerView(const Tensor& x, const kernels::Normalizer& normalizer)
      : device(x.device()),
        columns(normalizer.weight.numel()),
        rows(columns > 0 ? x.numel() / columns : 0),
        input(x.data_ptr<T>()),
        mean(normalizer.mean.data_ptr<Real>()),
        inverse_std(normalizer.inverse_std.data_ptr<Real>()),
        weight(normalizer.weight.data_ptr<Real>()),
        bias(normalizer.bias.defined() ? normalizer.bias.data_ptr<Real>() : nullptr) {}

  /// Calls `body(row)` on the device's threads.
  template <class Body>
  void for_each_row(const Body& body) const {
    parallel_for(device, rows, columns, [&](int64_t begin, int64_t end) HWY_FLATTEN {
      const Body local = body;  // Lets the captured pointers stay in registers across stores.
      for (int64_t row = begin; row < end; ++row) local(row);
    });
  }

  /// The gradients of the weight and the bias, given `normalized(row, column, lanes)`.
  template <class Normalized>
  void parameter_gradients(const Tensor& grad_weight, const Tensor& grad_bias, const T* grads,
                           const Normalized& normalized) const {
    Real* weight_totals = grad_weight.data_ptr<Real>();
    Real* bias_totals = grad_bias.data_ptr<Real>();
    column_sums<T, 2>(
        device, {.extent = rows, .inner = columns},
        [&](int64_t row, int64_t column, auto lanes) {
          const PackOf<T> grad = lanes.load(grads + row * columns + column);
          return std::array{grad * normalized(row, column, lanes), grad};
        },
        [&](int64_t column, const std::array<double, 2>& sums) {
          weight_totals[column] = static_cast<Real>(sums[0]);
          bias_totals[column] = static_cast<Real>(sums[1]);
        });
  }

  Device device;
  int64_t columns;
  int64_t rows;
  const T* input;
  Real* mean;
  Real* inverse_std;
  const Real* weight;
  const Real* bias;
};

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
