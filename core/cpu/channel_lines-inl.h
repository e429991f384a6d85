// Passes over a tensor whose channels are innermost, and a bit for each of its elements.

#if defined(RAMET_CORE_CPU_CHANNEL_LINES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_CHANNEL_LINES_INL_H
#undef RAMET_CORE_CPU_CHANNEL_LINES_INL_H
#else
#define RAMET_CORE_CPU_CHANNEL_LINES_INL_H
#endif

#include <ramet/core/cpu/simd-inl.h>
#include <ramet/core/ops/factories.h>

#include <numeric>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

/// A [rows, channels] tensor as lines of several rows, which hold whole packs whatever the number of
/// channels. Only the last line may be short. Every pass walks straight through memory.
class Lines {
 public:
  explicit Lines(const Tensor& x) : device_(x.device()), elements_(x.numel()), channels_(x.size(1)) {
    const int64_t unit = std::lcm(channels_, kWidestPack);
    width_ = std::min(ceil_div(kShortestLine, unit) * unit, elements_);
    count_ = ceil_div(elements_, width_);
  }

  int64_t width() const { return width_; }

  /// Calls `body(offset, column, lanes)` for each pack, on the device's threads.
  template <class T, class Body>
  void for_each(const Body& body) const {
    parallel_for(device_, count_, width_, [&](int64_t begin, int64_t end) { walk<T>(begin, end, body); });
  }

  /// Sums the two packs that `terms(offset, column, lanes)` returns, in an order that depends on the shape
  /// alone. Then calls `finish(channel, first, second)`.
  template <class T, class Terms, class Finish>
  void sum(const Terms& terms, const Finish& finish) const {
    using Real = ComputeType<T>;
    // Enough chunks for many threads, and each short enough for float32.
    const int64_t chunk_lines = std::clamp<int64_t>(ceil_div(count_, 64), 64, 1024);
    const int64_t chunks = ceil_div(count_, chunk_lines);
    const Tensor scratch = empty({chunks, 2, width_}, {dtype_of<Real>(), device_});
    Real* partials = scratch.data_ptr<Real>();
    parallel_for_each(device_, chunks, chunk_lines * width_, [&](int64_t chunk) {
      Real* first = partials + 2 * chunk * width_;
      std::fill_n(first, 2 * width_, Real(0));
      walk<T>(chunk * chunk_lines, std::min((chunk + 1) * chunk_lines, count_),
              [terms, first, second = first + width_](int64_t offset, int64_t column, auto lanes) {
                const std::array<PackOf<T>, 2> values = terms(offset, column, lanes);
                lanes.store(first + column, lanes.load(first + column) + values[0]);
                lanes.store(second + column, lanes.load(second + column) + values[1]);
              });
    });
    const std::vector<double> totals = add_chunks(partials, chunks);
    for (int64_t c = 0; c < channels_; ++c) finish(c, totals[c], totals[channels_ + c]);
  }

 private:
  static constexpr int64_t kWidestPack = 16;
  /// A sum then has been stored by the time that the next line adds to it.
  static constexpr int64_t kShortestLine = 128;

  template <class T, class Body>
  HWY_FLATTEN void walk(int64_t begin, int64_t end, const Body& body) const {
    const Body local = body;  // Lets the captured pointers stay in registers across stores.
    for (int64_t start = begin * width_; start < end * width_; start += width_) {
      for_each_pack<T>(std::min(width_, elements_ - start),
                       [&](int64_t column, auto lanes) { local(start + column, column, lanes); });
    }
  }

  template <class Real>
  std::vector<double> add_chunks(const Real* partials, int64_t chunks) const {
    std::vector<double> totals(2 * channels_);
    for (int64_t line = 0; line < 2 * chunks; ++line) {
      double* sums = totals.data() + line % 2 * channels_;
      for (int64_t start = line * width_; start < (line + 1) * width_; start += channels_) {
        for (int64_t c = 0; c < channels_; ++c) sums[c] += partials[start + c];
      }
    }
    return totals;
  }

  Device device_;
  int64_t elements_;
  int64_t channels_;
  int64_t width_;
  int64_t count_;
};

/// Packs narrower than a byte must come in order.
template <class T, class Mask>
void store_bits(uint8_t* bits, int64_t offset, Mask mask) {
  std::array<uint8_t, 8> bytes{};
  if constexpr (kLanes<T> > 1) {
    hn::StoreMaskBits(kFloats, mask.raw, bytes.data());
  } else {
    bytes[0] = mask ? 1 : 0;
  }
  uint8_t* to = bits + (offset >> 3);
  if (kLanes<T> < 8 && (offset & 7) != 0) bytes[0] = static_cast<uint8_t>(*to | bytes[0] << (offset & 7));
  std::memcpy(to, bytes.data(), ceil_div(kLanes<T>, 8));
}

template <class T>
auto load_bits(const uint8_t* bits, int64_t offset) {
  std::array<uint8_t, 8> bytes{};
  std::memcpy(bytes.data(), bits + (offset >> 3), ceil_div(kLanes<T>, 8));
  if constexpr (kLanes<T> < 8) bytes[0] >>= offset & 7;
  if constexpr (kLanes<T> > 1) {
    return PackMask{hn::LoadMaskBits(kFloats, bytes.data())};
  } else {
    return (bytes[0] & 1) != 0;
  }
}

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
