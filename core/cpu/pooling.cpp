// Pooling over channels-last images: each pixel's channels are one run of packs.

#include <ramet/core/kernels/pooling.h>
#include <ramet/core/ops/factories.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/pooling.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/simd-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

using kernels::PoolAxis;
using kernels::PoolGeometry;
using kernels::PoolWindow;

std::vector<PoolWindow> windows_of(const PoolAxis& axis) {
  std::vector<PoolWindow> windows(axis.output);
  for (int64_t i = 0; i < axis.output; ++i) windows[i] = axis.window(i);
  return windows;
}

/// Where the taps of one output pixel lie in the input.
struct Taps {
  int64_t first;
  int64_t row_step;
  int64_t column_step;
  int64_t rows;
  int64_t columns;
  int64_t divisor;

  /// Calls `body(offset)` for each, in the order in which they are numbered.
  template <class Body>
  void for_each(const Body& body) const {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column)
        body(first + row * row_step + column * column_step);
    }
  }
};

/// Calls `body(offset, taps)` for each pixel of `pooled`. The rows of one image stay on one thread if
/// `whole_images`.
template <class Body>
void for_each_window(const Tensor& pooled, const PoolGeometry& geometry, bool whole_images,
                     const Body& body) {
  const PoolAxis& height = geometry.height;
  const PoolAxis& width = geometry.width;
  const std::vector<PoolWindow> row_windows = windows_of(height);
  const std::vector<PoolWindow> column_windows = windows_of(width);
  const int64_t channels = pooled.size(1);
  const int64_t lines = pooled.size(0) * height.output;
  const int64_t lines_together = whole_images ? height.output : 1;
  const int64_t cost = lines_together * width.input * channels * (height.input / height.output + 1);
  parallel_for(pooled.device(), lines / lines_together, cost, [&](int64_t begin, int64_t end) HWY_FLATTEN {
    for (int64_t line = begin * lines_together; line < end * lines_together; ++line) {
      const PoolWindow rows = row_windows[line % height.output];
      const int64_t first_pixel = (line / height.output * height.input + rows.first) * width.input;
      for (int64_t i = 0; i < width.output; ++i) {
        const PoolWindow columns = column_windows[i];
        body((line * width.output + i) * channels,
             Taps{(first_pixel + columns.first) * channels, height.dilation * width.input * channels,
                  width.dilation * channels, rows.count, columns.count, rows.divisor * columns.divisor});
      }
    }
  });
}

void max_pool(const Tensor& y, const Tensor& winners, const Tensor& x, const PoolGeometry& geometry) {
  visit_floating(x.dtype(), [&]<class T> {
    using V = PackOf<T>;
    const T* in = x.data_ptr<T>();
    T* out = y.data_ptr<T>();
    auto* numbers = winners.defined() ? winners.data_ptr<ComputeType<T>>() : nullptr;
    const int64_t channels = x.size(1);
    for_each_window(y, geometry, /*whole_images=*/false, [=](int64_t offset, const Taps& taps) {
      for_each_pack<T>(channels, [&](int64_t c, auto lanes) {
        V best(-std::numeric_limits<float>::infinity());
        V winner(0);
        V number(0);
        taps.for_each([&](int64_t tap) {
          const V value = lanes.load(in + tap + c);
          const auto wins = value > best || is_nan(value);
          best = select(wins, value, best);
          winner = select(wins, number, winner);
          number += V(1);
        });
        lanes.store(out + offset + c, best);
        if (numbers != nullptr) lanes.store(numbers + offset + c, winner);
      });
    });
  });
}

void avg_pool(const Tensor& y, const Tensor& x, const PoolGeometry& geometry) {
  visit_floating(x.dtype(), [&]<class T> {
    using V = PackOf<T>;
    const T* in = x.data_ptr<T>();
    T* out = y.data_ptr<T>();
    const int64_t channels = x.size(1);
    for_each_window(y, geometry, /*whole_images=*/false, [=](int64_t offset, const Taps& taps) {
      for_each_pack<T>(channels, [&](int64_t c, auto lanes) {
        V total(0);
        taps.for_each([&](int64_t tap) { total += lanes.load(in + tap + c); });
        lanes.store(out + offset + c, total / V(taps.divisor));
      });
    });
  });
}

/// Whether every input position lies in exactly one window.
bool tiles_input(const PoolAxis& axis) {
  int64_t covered = 0;
  for (const PoolWindow& window : windows_of(axis)) {
    if (window.first != covered) return false;
    covered += window.count;
  }
  return axis.dilation == 1 && covered == axis.input;
}

/// Windows that tile the input write their gradients. Others add them to zeros, in the compute dtype.
template <class T, class Out, bool Adds>
void spread_gradients(Out* out, const Tensor& grad_y, const Tensor& winners, const PoolGeometry& geometry) {
  using V = PackOf<T>;
  const T* grads = grad_y.data_ptr<T>();
  const auto* numbers = winners.defined() ? winners.data_ptr<ComputeType<T>>() : nullptr;
  const int64_t channels = grad_y.size(1);
  for_each_window(grad_y, geometry, /*whole_images=*/Adds, [=](int64_t offset, const Taps& taps) {
    for_each_pack<T>(channels, [&](int64_t c, auto lanes) {
      const auto give = [&](int64_t tap, V share) {
        if constexpr (Adds) share += lanes.load(out + tap + c);
        lanes.store(out + tap + c, share);
      };
      const V grad = lanes.load(grads + offset + c);
      if (numbers == nullptr) {
        const V share = grad / V(taps.divisor);
        return taps.for_each([&](int64_t tap) { give(tap, share); });
      }
      V taps_to_winner = lanes.load(numbers + offset + c);
      taps.for_each([&](int64_t tap) {
        give(tap, select(taps_to_winner == V(0), grad, V(0)));
        taps_to_winner += V(-1);
      });
    });
  });
}

void pool_backward(const Tensor& grad_x, const Tensor& grad_y, const Tensor& winners,
                   const PoolGeometry& geometry) {
  visit_floating(grad_y.dtype(), [&]<class T> {
    using Real = ComputeType<T>;
    if (tiles_input(geometry.height) && tiles_input(geometry.width)) {
      return spread_gradients<T, T, false>(grad_x.data_ptr<T>(), grad_y, winners, geometry);
    }
    const Tensor totals = std::is_same_v<T, Real> ? grad_x.zero_() : zeros_like(grad_x, dtype_of<Real>());
    spread_gradients<T, Real, true>(totals.data_ptr<Real>(), grad_y, winners, geometry);
    if (!totals.is_same(grad_x)) grad_x.copy_(totals);
  });
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
RAMET_REGISTER_SIMD_KERNEL(max_pool);
RAMET_REGISTER_SIMD_KERNEL(avg_pool);
RAMET_REGISTER_SIMD_KERNEL(pool_backward);
}  // namespace ramet::cpu
#endif
