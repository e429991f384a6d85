// The arithmetic of batch norm on packs of channels.

#if defined(RAMET_CORE_CPU_BATCH_NORM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_BATCH_NORM_INL_H
#undef RAMET_CORE_CPU_BATCH_NORM_INL_H
#else
#define RAMET_CORE_CPU_BATCH_NORM_INL_H
#endif

#include <ramet/core/cpu/simd-inl.h>
#include <ramet/core/kernels/batch_norm.h>
#include <ramet/core/ops/factories.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

/// Fills `row` up to `width` with copies of its first `channels` values.
template <class Real>
void repeat_channels(Real* row, int64_t channels, int64_t width) {
  for (int64_t filled = channels; filled < width; filled *= 2)
    std::copy_n(row, std::min(filled, width - filled), row + filled);
}

template <class V>
struct InputGradient {
  V mean;
  V scale;
  V offset;
  V tilt;

  V operator()(V grad, V x) const { return (grad - offset - (x - mean) * tilt) * scale; }
};

/// A view of a few numbers for each of `width` columns, through which the channels repeat.
template <class T>
class Coefficients {
 public:
  using Real = ComputeType<T>;
  using V = PackOf<T>;

  /// The tensor to view. Only `input_gradient` needs `backward`.
  static Tensor table(const Tensor& statistics, int64_t width,
                      const kernels::BatchNormBackward* backward = nullptr) {
    const int64_t channels = statistics.size(1);
    const int64_t used_rows = backward != nullptr ? kRows : kOffset;
    Tensor table = empty({used_rows, width}, statistics.options());
    Real* rows = table.data_ptr<Real>();
    const auto statistic = [&](kernels::Statistic row) {
      return statistics.data_ptr<Real>() + row * channels;
    };
    std::copy_n(statistic(kernels::kMean), channels, rows + kMean * width);
    std::copy_n(statistic(kernels::kScale), channels, rows + kScale * width);
    std::copy_n(statistic(kernels::kShift), channels, rows + kShift * width);
    if (backward != nullptr) {
      const auto share = static_cast<Real>(backward->share);
      const Real* grad_weight = backward->grad_weight.data_ptr<Real>();
      const Real* grad_bias = backward->grad_bias.data_ptr<Real>();
      const Real* inverse_std = statistic(kernels::kInverseStd);
      for (int64_t c = 0; c < channels; ++c) {
        rows[kOffset * width + c] = share * grad_bias[c];
        rows[kTilt * width + c] = share * grad_weight[c] * inverse_std[c];
      }
    }
    for (int64_t row = 0; row < used_rows; ++row) repeat_channels(rows + row * width, channels, width);
    return table;
  }

  /// An undefined table gives a view that is false.
  explicit Coefficients(const Tensor& table)
      : rows_(table.defined() ? table.data_ptr<Real>() : nullptr),
        width_(table.defined() ? table.size(1) : 0) {}
  explicit operator bool() const { return rows_ != nullptr; }

  V scale(int64_t column, auto lanes) const { return load(kScale, column, lanes); }
  V centered(V x, int64_t column, auto lanes) const { return x - load(kMean, column, lanes); }
  V normalized(V x, int64_t column, auto lanes) const {
    return centered(x, column, lanes) * scale(column, lanes) + load(kShift, column, lanes);
  }
  InputGradient<V> input_gradient(int64_t column, auto lanes) const {
    return {load(kMean, column, lanes), scale(column, lanes), load(kOffset, column, lanes),
            load(kTilt, column, lanes)};
  }

 private:
  enum Row : uint8_t { kMean, kScale, kShift, kOffset, kTilt, kRows };

  V load(Row row, int64_t column, auto lanes) const { return lanes.load(rows_ + row * width_ + column); }

  const Real* rows_;
  int64_t width_;
};

/// `values`, with zeros where a ReLU stops `input`.
template <class V>
V through_relu(V input, V values) {
  return select(input <= V(0), V(0), values);
}

/// Loads from a tensor that is being read in order, and asks for what comes later: the processor's own
/// prefetch does not look far enough ahead to keep memory busy.
template <class T, class Lanes>
PackOf<T> load_in_order(const T* from, Lanes lanes) {
  constexpr size_t kBytesAhead = 8192;
  __builtin_prefetch(reinterpret_cast<const std::byte*>(from) + kBytesAhead, /*write*/ 0, /*locality*/ 2);
  return lanes.load(from);
}

template <class T>
T* elements_or_null(const Tensor& tensor) {
  return tensor.defined() ? tensor.data_ptr<T>() : nullptr;
}

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
