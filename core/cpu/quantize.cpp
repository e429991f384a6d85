// Sums here are of integers, and no product feeds a sum of floats, so no compiler can round differently.

#include <ramet/core/cpu/quantize.h>
#include <ramet/core/cpu/runtime/parallel.h>
#include <ramet/core/ops/factories.h>

#include <cmath>
#include <cstring>
#include <span>

namespace ramet::cpu {
namespace {

using kernels::kBlockValues;
using kernels::kHalfBlock;
using kernels::kInt4Levels;

constexpr int kLargestByte = 127;

/// The value of the largest magnitude, or NaN if one is not finite. It is 0 where a scale would be subnormal.
float extreme_of(std::span<const float> values) {
  constexpr uint32_t kInfinity = 0x7F800000;
  constexpr float kSmallest = 0x1p-116F;
  uint32_t largest = 0;  // The sign goes last, so that the bits order the magnitudes.
  for (const float value : values) largest = std::max(largest, std::rotl(std::bit_cast<uint32_t>(value), 1));
  if (largest >> 1 >= kInfinity) return NAN;
  const auto extreme = std::bit_cast<float>(std::rotr(largest, 1));
  return std::abs(extreme) < kSmallest ? 0 : extreme;
}

/// Halves go away from zero.
int nearest(float value) {
  const auto halves = static_cast<int>(2 * value);
  return (halves + (halves < 0 ? -1 : 1)) / 2;
}

void store_scale(uint8_t* to, BFloat16 scale) { std::memcpy(to, &scale, sizeof(scale)); }

void encode_int8(uint8_t* block, const float* values) {
  const float exact = std::abs(extreme_of({values, kBlockValues})) / kLargestByte;
  BFloat16 scale = exact;
  if (scale < exact) ++scale.bits;  // No value is cut off.
  store_scale(block, scale);
  uint8_t* codes = block + kernels::scale_bytes(Compression::Int8);
  std::fill_n(codes, kBlockValues, 0);
  if (!(exact > 0)) return;
  const float inverse = 1 / scale;
  for (int64_t i = 0; i < kBlockValues; ++i) codes[i] = static_cast<uint8_t>(nearest(values[i] * inverse));
}

/// Tries several levels for the extreme of 16 values, and gives each choice of codes its least-squares scale.
/// A table has each value's terms of that fit for all trials side by side.
class Int4Encoder {
 public:
  Int4Encoder() {
    for (int step = -kReach; step < kReach; ++step) {
      const auto distance = [&](int level) { return std::abs(4 * level - (2 * step + 1)); };
      codes_[step + kReach] = std::ranges::min_element(kInt4Levels, {}, distance) - kInt4Levels.begin();
    }
    for (int value = -kLargestByte; value <= kLargestByte; ++value) {
      for (size_t trial = 0; trial < kTrials.size(); ++trial) {
        const int level =
            kernels::int4_level(code_of(static_cast<float>(value * kTrials[trial]) / kLargestByte));
        terms_[value + kLargestByte].products[trial] = level * value;
        terms_[value + kLargestByte].squares[trial] = level * level;
      }
    }
  }

  void operator()(uint8_t* block, const float* values) const {
    uint8_t* codes = block + kernels::scale_bytes(Compression::Int4);
    std::fill_n(codes, kHalfBlock, 0);
    for (int64_t half = 0; half < 2; ++half, values += kHalfBlock) {
      const BFloat16 scale = best_scale({values, kHalfBlock});
      store_scale(block + 2 * half, scale);
      const bool has_codes = std::abs(scale) > 0;
      const float inverse = has_codes ? 1 / scale : 0;
      for (int64_t i = 0; i < kHalfBlock; ++i)
        codes[i] |= code_of(has_codes ? values[i] * inverse : 0) << (4 * half);
    }
  }

 private:
  static constexpr std::array<int, 12> kTrials = {-145, -139, -133, -127, -121, -115,
                                                  -109, -100, 103,  109,  115,  123};
  /// In halves, since the borders between the levels lie on those.
  static constexpr int kReach = 256;

  struct Terms {
    std::array<int32_t, kTrials.size()> products;
    std::array<int32_t, kTrials.size()> squares;
  };

  uint8_t code_of(float level) const {
    const int step = static_cast<int>(2 * level) - static_cast<int>(level < 0);
    return codes_[std::clamp(step, -kReach, kReach - 1) + kReach];
  }

  float best_scale(std::span<const float> values) const {
    const float extreme = extreme_of(values);
    if (extreme == 0 || std::isnan(extreme)) return extreme;
    const float inverse = kLargestByte / extreme;
    Terms sums{};
    for (const float value : values) {
      const Terms& terms = terms_[nearest(value * inverse) + kLargestByte];
      for (size_t i = 0; i < kTrials.size(); ++i) sums.products[i] += terms.products[i];
      for (size_t i = 0; i < kTrials.size(); ++i) sums.squares[i] += terms.squares[i];
    }
    std::array<float, kTrials.size()> scales;
    std::array<float, kTrials.size()> explained;
    for (size_t i = 0; i < kTrials.size(); ++i) {
      scales[i] = static_cast<float>(sums.products[i]) / static_cast<float>(sums.squares[i]);
      explained[i] = scales[i] * static_cast<float>(sums.products[i]);
    }
    return scales[std::ranges::max_element(explained) - explained.begin()] / inverse;
  }

  std::array<uint8_t, size_t{2} * kReach> codes_;
  std::array<Terms, 2 * kLargestByte + 1> terms_;
};

}  // namespace

Tensor quantize(const Tensor& rows, Compression format) {
  constexpr int64_t kCostOfValue = 8;
  static const Int4Encoder encode_int4;
  const int64_t columns = rows.size(1);
  const int64_t bytes = kernels::block_bytes(format);
  Tensor blocks = empty({rows.size(0), kernels::blocks_in(columns) * bytes}, {kUInt8, rows.device()});
  parallel_for_each(rows.device(), rows.size(0), kCostOfValue * columns, [&](int64_t row) {
    const float* from = rows.data_ptr<float>() + row * columns;
    uint8_t* to = blocks.data_ptr<uint8_t>() + row * blocks.size(1);
    for (int64_t first = 0; first < columns; first += kBlockValues, to += bytes) {
      std::array<float, kBlockValues> values{};
      std::copy_n(from + first, std::min(kBlockValues, columns - first), values.begin());
      format == Compression::Int8 ? encode_int8(to, values.data()) : encode_int4(to, values.data());
    }
  });
  return blocks;
}

}  // namespace ramet::cpu
