// Pooling over channels-last images: each pixel's channels are one run of packs. Backward collects from the
// windows that hold a pixel, so it writes each gradient once.

#include <ramet/core/cpu/pool_windows.h>
#include <ramet/core/kernels/batch_norm.h>
#include <ramet/core/ops/factories.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/pooling.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/batch_norm-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

using kernels::PoolGeometry;

/// Like `for_each_pack`, for a `body` that may repeat elements: the last pack overlaps, which is quicker than
/// being short.
template <class T, class Body>
void for_each_channel_pack(int64_t channels, const Body& body) {
  if constexpr (kLanes<T> > 1) {
    if (channels < kLanes<T>) return body(0, FirstLanes{static_cast<size_t>(channels)});
  }
  for (int64_t c = 0; c < channels; c += kLanes<T>) body(std::min(c, channels - kLanes<T>), AllLanes());
}

/// The numbers of the winning taps, in either of their dtypes.
template <class T>
class Winners {
 public:
  using V = PackOf<T>;

  explicit Winners(const Tensor& winners)
      : data_(winners.defined() ? winners.data_ptr() : nullptr),
        in_bytes_(winners.defined() && winners.dtype() == kUInt8) {}
  explicit operator bool() const { return data_ != nullptr; }

  V load(int64_t offset, auto lanes) const {
    if (!in_bytes_) return lanes.load(static_cast<ComputeType<T>*>(data_) + offset);
    std::array<uint8_t, kLanes<T>> bytes{};
    std::memcpy(bytes.data(), static_cast<uint8_t*>(data_) + offset, count_of(lanes));
    if constexpr (kLanes<T> > 1) {
      return hn::ConvertTo(kFloats, hn::PromoteTo(kIntegers, hn::LoadU(kBytes, bytes.data())));
    } else {
      return bytes[0];
    }
  }

  void store(int64_t offset, V numbers, auto lanes) const {
    if (!in_bytes_) return lanes.store(static_cast<ComputeType<T>*>(data_) + offset, numbers);
    std::array<uint8_t, kLanes<T>> bytes;
    if constexpr (kLanes<T> > 1) {
      hn::StoreU(hn::DemoteTo(kBytes, hn::ConvertInRangeTo(kIntegers, numbers.raw)), kBytes, bytes.data());
    } else {
      bytes[0] = static_cast<uint8_t>(numbers);
    }
    std::memcpy(static_cast<uint8_t*>(data_) + offset, bytes.data(), count_of(lanes));
  }

 private:
  static constexpr hn::Rebind<int32_t, FloatTag> kIntegers{};
  static constexpr hn::Rebind<uint8_t, FloatTag> kBytes{};

  static size_t count_of(AllLanes /*lanes*/) { return kLanes<T>; }
  static size_t count_of(FirstLanes lanes) { return lanes.count; }

  void* data_;
  bool in_bytes_;
};

/// The taps of one output pixel.
template <class T>
struct Window {
  const T* first;
  Taps rows;
  Taps columns;

  /// Calls `body(tap)` for each, in the order in which they are numbered.
  template <class Body>
  void for_each(const Body& body) const {
    for (int64_t row = 0; row < rows.count; ++row) {
      for (int64_t column = 0; column < columns.count; ++column)
        body(first + row * rows.step + column * columns.step);
    }
  }
};

/// Calls `body(offset, window, channel, lanes)` for each pack of the pooled `x`.
template <class T, class Body>
void for_each_window(const Tensor& x, const PoolGeometry& geometry, const Body& body) {
  if (x.numel() == 0) return;
  const auto& [height, width] = geometry;
  const int64_t channels = x.size(1);
  const int64_t line_size = width.input * channels;
  const std::vector<Taps> row_taps = taps_along(height, line_size);
  const std::vector<Taps> column_taps = taps_along(width, channels);
  const int64_t cost = line_size * (height.input / height.output + 1);
  parallel_for(x.device(), x.size(0) * height.output, cost, [&](int64_t begin, int64_t end) HWY_FLATTEN {
    const Body local = body;  // Lets the captured pointers stay in registers across stores.
    int64_t offset = begin * geometry.width.output * channels;
    for (int64_t line = begin; line < end; ++line) {
      const Taps rows = row_taps[line % geometry.height.output];
      const T* top =
          x.data_ptr<T>() + line / geometry.height.output * geometry.height.input * line_size + rows.first;
      for (const Taps columns : column_taps) {
        for_each_channel_pack<T>(channels, [&](int64_t c, auto lanes) {
          local(offset + c, Window<T>{top + columns.first + c, rows, columns}, c, lanes);
        });
        offset += channels;
      }
    }
  });
}

/// Without `statistics` it only pools.
void batch_norm_max_pool(const Tensor& y, const Tensor& winners, const Tensor& picked, const Tensor& x,
                         const Tensor& statistics, const PoolGeometry& geometry) {
  visit_floating(x.dtype(), [&]<class T> {
    using V = PackOf<T>;
    const Tensor table = statistics.defined() ? Coefficients<T>::table(statistics, x.size(1)) : Tensor();
    for_each_window<T>(x, geometry,
                       [norm = Coefficients<T>(table), out = y.data_ptr<T>(), numbers = Winners<T>(winners),
                        picks = elements_or_null<T>(picked)](int64_t offset, const Window<T>& window,
                                                             int64_t c, auto lanes) {
                         const V scale = norm ? norm.scale(c, lanes) : V(1);
                         V best =
                             norm ? lanes.load(window.first) : V(-std::numeric_limits<float>::infinity());
                         V winner(0);
                         V number(0);
                         window.for_each([&](const T* tap) {
                           const V value = lanes.load(tap);
                           const auto wins = (value - best) * scale > V(0) || is_nan(value);
                           best = select(wins, value, best);
                           winner = select(wins, number, winner);
                           number += V(1);
                         });
                         if (numbers) numbers.store(offset, winner, lanes);
                         if (picks != nullptr) lanes.store(picks + offset, best);
                         if (norm) {
                           best = norm.normalized(best, c, lanes);
                           best = through_relu(best, best);
                         }
                         lanes.store(out + offset, best);
                       });
  });
}

void max_pool(const Tensor& y, const Tensor& winners, const Tensor& x, const PoolGeometry& geometry) {
  batch_norm_max_pool(y, winners, {}, x, {}, geometry);
}

void avg_pool(const Tensor& y, const Tensor& x, const PoolGeometry& geometry) {
  visit_floating(x.dtype(), [&]<class T> {
    using V = PackOf<T>;
    for_each_window<T>(
        x, geometry,
        [out = y.data_ptr<T>()](int64_t offset, const Window<T>& window, int64_t /*c*/, auto lanes) {
          V total(0);
          window.for_each([&](const T* tap) { total += lanes.load(tap); });
          lanes.store(out + offset, total / V(window.rows.divisor * window.columns.divisor));
        });
  });
}

/// Without `backward.x` it does not go on through a batch norm.
void batch_norm_max_pool_backward(const Tensor& grad_x, const Tensor& grad_y, const Tensor& winners,
                                  const PoolGeometry& geometry, const kernels::BatchNormBackward& backward) {
  if (grad_x.numel() == 0) return;
  const int64_t channels = grad_x.size(1);
  const int64_t height = geometry.height.input;
  const int64_t width = geometry.width.input;
  const int64_t pooled_size = grad_y.numel() / grad_y.size(0);
  const WindowsOver over_rows(geometry.height, geometry.width.output * channels);
  const WindowsOver over_columns(geometry.width, channels);
  visit_floating(grad_y.dtype(), [&]<class T> {
    using V = PackOf<T>;
    const Tensor table =
        backward.x.defined() ? Coefficients<T>::table(backward.statistics, channels, &backward) : Tensor();
    const auto collect = [&, channels](int64_t begin, int64_t end) HWY_FLATTEN {
      const Coefficients<T> norm(table);
      const Winners<T> numbers(winners);
      const T* grads = grad_y.data_ptr<T>();
      const T* in = elements_or_null<T>(backward.x);
      T* out = grad_x.data_ptr<T>();
      for (int64_t line = begin; line < end; ++line) {
        const auto rows = over_rows[line % height];
        const int64_t image = line / height * pooled_size;
        for (int64_t column = 0; column < width; ++column) {
          const auto columns = over_columns[column];
          const int64_t pixel = (line * width + column) * channels;
          for_each_channel_pack<T>(channels, [&](int64_t c, auto lanes) {
            V total(0);
            for (const WindowsOver::Window& i : rows) {
              for (const WindowsOver::Window& j : columns) {
                const int64_t source = image + i.output + j.output + c;
                const V grad = lanes.load(grads + source);
                total += numbers
                             ? select(numbers.load(source, lanes) == V(i.tap * j.taps + j.tap), grad, V(0))
                             : grad * V(i.share * j.share);
              }
            }
            if (norm) total = norm.input_gradient(total, lanes.load(in + pixel + c), c, lanes);
            lanes.store(out + pixel + c, total);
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
