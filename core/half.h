#pragma once

#include <bit>
#include <cstdint>

namespace ramet {

/// The upper 16 bits of a float32. Converts to nearest, ties to even; arithmetic happens in float.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  constexpr BFloat16(float value) : bits(round(std::bit_cast<uint32_t>(value))) {}
  constexpr operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

 private:
  static constexpr uint16_t round(uint32_t word) {
    if ((word & 0x7FFFFFFFU) > 0x7F800000U) return 0x7FC0;  // Rounding could turn a NaN into infinity.
    return static_cast<uint16_t>((word + 0x7FFFU + ((word >> 16) & 1U)) >> 16);
  }
};

/// IEEE 754 binary16. Converts to nearest, ties to even; arithmetic happens in float.
struct Float16 {
  uint16_t bits;

  Float16() = default;
  constexpr Float16(float value) : bits(round(std::bit_cast<uint32_t>(value))) {}
  constexpr operator float() const {
    const uint32_t sign = (bits & 0x8000U) << 16;
    const uint32_t magnitude = bits & 0x7FFFU;
    if (magnitude >= 0x7C00U) return std::bit_cast<float>(sign | 0x7F800000U | (magnitude << 13));
    const float value = magnitude < 0x400U ? static_cast<float>(magnitude) * 0x1p-24F
                                           : std::bit_cast<float>((magnitude << 13) + kRebias);
    return sign != 0 ? -value : value;
  }

 private:
  static constexpr uint32_t kRebias = (127U - 15U) << 23;

  static constexpr uint16_t round(uint32_t word) {
    const uint32_t magnitude = word & 0x7FFFFFFFU;
    uint32_t result = 0;
    if (magnitude > 0x7F800000U) {
      result = 0x7E00;
    } else if (magnitude >= std::bit_cast<uint32_t>(65520.0F)) {
      result = 0x7C00;
    } else if (magnitude < std::bit_cast<uint32_t>(0x1p-14F)) {
      // Floats just above 0.5 are spaced like binary16's subnormals, so the addition does the rounding.
      result =
          std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
    } else {
      result = (magnitude - kRebias + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13;
    }
    return static_cast<uint16_t>(((word >> 16) & 0x8000U) | result);
  }
};

}  // namespace ramet
