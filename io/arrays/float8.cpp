#include <ramet/core/half.h>
#include <ramet/core/ops/factories.h>
#include <ramet/io/arrays/float8.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace ramet::io {
namespace {

/// Which codes are not numbers.
enum class Specials : uint8_t { AsInIeee, LargestIsNan, NegativeZeroIsNan };

struct Format {
  std::string_view name;
  int mantissa_bits;
  int exponent_bias;
  Specials specials;
};

constexpr auto kFormats = std::to_array<Format>({{"F8_E5M2", 2, 15, Specials::AsInIeee},
                                                 {"F8_E4M3", 3, 7, Specials::LargestIsNan},
                                                 {"F8_E5M2FNUZ", 2, 16, Specials::NegativeZeroIsNan},
                                                 {"F8_E4M3FNUZ", 3, 8, Specials::NegativeZeroIsNan}});

float value_of(int code, const Format& format) {
  const int magnitude = code & 0x7F;
  const int leading_one = 1 << format.mantissa_bits;
  const int exponent = magnitude / leading_one;
  const int mantissa = magnitude % leading_one;
  const float sign = code == magnitude ? 1 : -1;
  if (format.specials == Specials::NegativeZeroIsNan && code == 0x80) return NAN;
  if (format.specials == Specials::LargestIsNan && magnitude == 0x7F) return NAN;
  if (format.specials == Specials::AsInIeee && exponent == 0x7F / leading_one)
    return mantissa == 0 ? sign * INFINITY : NAN;
  const auto digits = static_cast<float>(exponent == 0 ? mantissa : leading_one + mantissa);
  return sign * std::ldexp(digits, std::max(exponent, 1) - format.exponent_bias - format.mantissa_bits);
}

}  // namespace

bool is_float8(std::string_view dtype) { return std::ranges::count(kFormats, dtype, &Format::name) > 0; }

Tensor widen_float8(std::string_view dtype, const Tensor& codes) {
  const Format& format = *std::ranges::find(kFormats, dtype, &Format::name);
  std::array<BFloat16, 256> values{};
  for (int code = 0; code < 256; ++code) values[code] = value_of(code, format);
  Tensor wide = empty(codes.sizes(), {kBFloat16, kCPU});
  const uint8_t* first = codes.data_ptr<uint8_t>();
  std::transform(first, first + codes.numel(), wide.data_ptr<BFloat16>(),
                 [&](uint8_t code) { return values[code]; });
  return wide;
}

}  // namespace ramet::io
