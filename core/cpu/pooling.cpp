// Pooling over channels-last images.

#include <ramet/core/cpu/pool_windows.h>
#include <ramet/core/kernels/batch_norm.h>
#include <ramet/core/ops/factories.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/pooling.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/batch_norm-inl.h>
#include <ramet/core/cpu/pooling-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

using kernels::PoolGeometry;

/// Without `statistics` it only pools.
void batch_norm_max_pool(const Tensor& y, const Tensor& winners, const Tensor& picked, const Tensor& x,
                         const Tensor& statistics, const PoolGeometry& geometry) {
  visit_floating(x.dtype(), [&]<class T> {
    using V = PackOf<T>;
    const Tensor table = statistics.defined() ? Coefficients<T>::table(statistics, x.size(1)) : Tensor();
    const auto pool = [norm = Coefficients<T>(table), numbers = Winners<T>(winners), in = x.data_ptr<T>(),
                       out = y.data_ptr<T>(), picks = elements_or_null<T>(picked)](
                          int64_t offset, const auto& window, int64_t c, auto lanes) {
      const V scale = norm ? norm.scale(c, lanes) : V(1);
      V best(-std::numeric_limits<float>::infinity());
      V winner(0);
      window.for_each([&](int64_t tap, int64_t number) {
        const V value = load_in_order(in + tap, lanes);
        if (number == 0) {
          best = value;
          return;
        }
        const auto wins = (value - best) * scale > V(0) || is_nan(value);
        best = select(wins, value, best);
        winner = select(wins, V(number), winner);
      });
      if (numbers) numbers.store(offset, winner, lanes);
      if (picks != nullptr) lanes.store(picks + offset, best);
      if (norm) {
        best = norm.normalized(best, c, lanes);
        best = through_relu(best, best);
      }
      lanes.store(out + offset, best);
    };
    for_each_window<T>(y, geometry, pool);
  });
}

void max_pool(const Tensor& y, const Tensor& winners, const Tensor& x, const PoolGeometry& geometry) {
  batch_norm_max_pool(y, winners, {}, x, {}, geometry);
}

void avg_pool(const Tensor& y, const Tensor& x, const PoolGeometry& geometry) {
  visit_floating(x.dtype(), [&]<class T> {
    using V = PackOf<T>;
    const auto pool = [in = x.data_ptr<T>(), out = y.data_ptr<T>()](int64_t offset, const auto& window,
                                                                    int64_t /*c*/, auto lanes) {
      V total(0);
      window.for_each([&](int64_t tap, int64_t /*number*/) { total += load_in_order(in + tap, lanes); });
      lanes.store(out + offset, total / V(window.divisor()));
    };
    for_each_window<T>(y, geometry, pool);
  });
}

/// The operands of backward. Without `x` it does not go on through a batch norm.
template <class T>
struct PoolGradient {
  using V = PackOf<T>;

  T* grad_x;
  const T* grad_y;
  Winners<T> winners;
  const T* x;
  Coefficients<T> norm;

  /// Writes the gradients of one window's taps, which no other window has.
  void operator()(int64_t offset, const auto& window, int64_t c, auto lanes) const {
    V grad = lanes.load(grad_y + offset);
    if (!winners) {
      grad = grad / V(window.divisor());
      return window.for_each([&](int64_t tap, int64_t /*number*/) { lanes.store(grad_x + tap, grad); });
    }
    const V winner = winners.load(offset, lanes);
    const InputGradient<V> through_norm = x != nullptr ? norm.input_gradient(c, lanes) : InputGradient<V>();
    window.for_each([&](int64_t tap, int64_t number) {
      const V share = select(winner == V(number), grad, V(0));
      lanes.store(grad_x + tap, x != nullptr ? through_norm(share, load_in_order(x + tap, lanes)) : share);
    });
  }

  /// Writes the gradient at `offset` from all the windows over it. `pooled` is the offset of the same
  /// channels in the image's first pooled pixel.
  void collect(int64_t offset, int64_t pooled, WindowsOver::Run rows, WindowsOver::Run columns, int64_t c,
               auto lanes) const {
    V total(0);
    for (const WindowsOver::Window& i : rows) {
      for (const WindowsOver::Window& j : columns) {
        const int64_t source = pooled + i.output + j.output;
        const V grad = lanes.load(grad_y + source);
        total += winners ? select(winners.load(source, lanes) == V(i.tap * j.taps + j.tap), grad, V(0))
                         : grad * V(i.share * j.share);
      }
    }
    if (x != nullptr) total = norm.input_gradient(c, lanes)(total, load_in_order(x + offset, lanes));
    lanes.store(grad_x + offset, total);
  }
};

/// Each gradient is written once. Windows that do not overlap write their own; the other pixels collect
/// theirs.
void batch_norm_max_pool_backward(const Tensor& grad_x, const Tensor& grad_y, const Tensor& winners,
                                  const PoolGeometry& geometry, const kernels::BatchNormBackward& backward) {
  if (grad_x.numel() == 0) return;
  const int64_t channels = grad_x.size(1);
  const int64_t height = geometry.height.input;
  const int64_t width = geometry.width.input;
  const int64_t pooled_size = grad_y.numel() / grad_y.size(0);
  const WindowsOver over_rows(geometry.height, geometry.width.output * channels);
  const WindowsOver over_columns(geometry.width, channels);
  const bool apart = !over_rows.overlap() && !over_columns.overlap();
  visit_floating(grad_y.dtype(), [&]<class T> {
    const Tensor table =
        backward.x.defined() ? Coefficients<T>::table(backward.statistics, channels, &backward) : Tensor();
    const PoolGradient<T> gradient{grad_x.data_ptr<T>(), grad_y.data_ptr<T>(), Winners<T>(winners),
                                   elements_or_null<T>(backward.x), Coefficients<T>(table)};
    if (apart) for_each_window<T>(grad_y, geometry, gradient);
    if (apart && over_rows.cover_all() && over_columns.cover_all()) return;

    const auto collect = [&](int64_t begin, int64_t end) HWY_FLATTEN {
      const PoolGradient<T> local = gradient;
      for (int64_t line = begin; line < end; ++line) {
        const WindowsOver::Run rows = over_rows[line % height];
        const int64_t pooled = line / height * pooled_size;
        for (int64_t column = 0; column < width; ++column) {
          const WindowsOver::Run columns = over_columns[column];
          if (apart && !rows.empty() && !columns.empty()) continue;
          const int64_t pixel = (line * width + column) * channels;
          for_each_channel_pack<T>(channels, [&](int64_t c, auto lanes) {
            local.collect(pixel + c, pooled + c, rows, columns, c, lanes);
          });
        }
      }
    };
    parallel_for(grad_x.device(), grad_x.size(0) * height, width * channels, collect);
  });
}

void pool_backward(const Tensor& grad_x, const Tensor& grad_y, const Tensor& winners,
                   const PoolGeometry& geometry) {
  batch_norm_max_pool_backward(grad_x, grad_y, winners, geometry, {});
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
RAMET_REGISTER_SIMD_KERNEL(max_pool);
RAMET_REGISTER_SIMD_KERNEL(avg_pool);
RAMET_REGISTER_SIMD_KERNEL(pool_backward);
RAMET_REGISTER_SIMD_KERNEL(batch_norm_max_pool);
RAMET_REGISTER_SIMD_KERNEL(batch_norm_max_pool_backward);
}  // namespace ramet::cpu
#endif
