// Walks over the windows of pooling. Each pixel's channels are one run of packs.

#if defined(RAMET_CORE_CPU_POOLING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_POOLING_INL_H
#undef RAMET_CORE_CPU_POOLING_INL_H
#else
#define RAMET_CORE_CPU_POOLING_INL_H
#endif

#include <ramet/core/cpu/pool_windows.h>
#include <ramet/core/cpu/simd-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

/// Like `for_each_pack`, for a `body` that may repeat elements: the last pack overlaps, which is quicker than
/// being short.
template <class T, class Body>
void for_each_channel_pack(int64_t channels, const Body& body) {
  if constexpr (kLanes<T> > 1) {
    if (const auto count = static_cast<size_t>(channels); count < kLanes<T>)
      return body(0, FirstLanes{count});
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

/// The taps of one output pixel, for one pack of channels.
template <bool Unrolls>
struct Window {
  int64_t first;
  Taps rows;
  Taps columns;

  int64_t divisor() const { return rows.divisor * columns.divisor; }

  /// Calls `body(offset, number)` for each, in order.
  template <class Body>
  void for_each(const Body& body) const {
    // Counting the taps of the commonest window would cost as much as comparing them.
    if (Unrolls && rows.count == 2 && columns.count == 2) {
      body(first, 0);
      body(first + columns.step, 1);
      body(first + rows.step, 2);
      return body(first + rows.step + columns.step, 3);
    }
    for (int64_t row = 0, number = 0; row < rows.count; ++row) {
      for (int64_t column = 0; column < columns.count; ++column, ++number)
        body(first + row * rows.step + column * columns.step, number);
    }
  }
};

/// Calls `body(offset, window, channel, lanes)` for each pack of `pooled`, on the device's threads.
template <class T, class Body>
void for_each_window(const Tensor& pooled, const kernels::PoolGeometry& geometry, const Body& body) {
  constexpr bool kTrainedIn = std::is_same_v<T, float> || std::is_same_v<T, BFloat16>;
  if (pooled.numel() == 0) return;
  const kernels::PoolAxis& height = geometry.height;
  const int64_t channels = pooled.size(1);
  const int64_t line_size = geometry.width.input * channels;
  const std::vector<Taps> row_taps = taps_along(height, line_size);
  const std::vector<Taps> column_taps = taps_along(geometry.width, channels);
  const int64_t cost = line_size * (height.input / height.output + 1);
  const auto walk_lines = [&, channels](int64_t begin, int64_t end) HWY_FLATTEN {
    const Body local = body;  // Lets the captured pointers stay in registers across stores.
    int64_t offset = begin * geometry.width.output * channels;
    for (int64_t line = begin; line < end; ++line) {
      const Taps rows = row_taps[line % height.output];
      const int64_t top = line / height.output * height.input * line_size + rows.first;
      for (const Taps columns : column_taps) {
        for_each_channel_pack<T>(channels, [&](int64_t c, auto lanes) {
          constexpr bool kUnrolls = kTrainedIn && std::is_same_v<decltype(lanes), AllLanes>;
          local(offset + c, Window<kUnrolls>{top + columns.first + c, rows, columns}, c, lanes);
        });
        offset += channels;
      }
    }
  };
  parallel_for(pooled.device(), pooled.size(0) * height.output, cost, walk_lines);
}

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
