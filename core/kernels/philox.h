#pragma once

#include <ramet/core/kernels/math.h>

#include <cstdint>

namespace ramet {

/// The four words that one counter gives.
struct PhiloxBlock {
  uint32_t words[4];  // NOLINT(modernize-avoid-c-arrays): device code has no std::array
};

inline constexpr int kPhiloxRounds = 10;
inline constexpr uint32_t kPhiloxFactor0 = 0xD2511F53;
inline constexpr uint32_t kPhiloxFactor1 = 0xCD9E8D57;
inline constexpr uint32_t kPhiloxStep0 = 0x9E3779B9;
inline constexpr uint32_t kPhiloxStep1 = 0xBB67AE85;

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3", 2011).
RAMET_INLINE PhiloxBlock philox(uint64_t key, uint64_t counter_low, uint64_t counter_high = 0) {
  auto key0 = static_cast<uint32_t>(key);
  auto key1 = static_cast<uint32_t>(key >> 32);
  PhiloxBlock block{{static_cast<uint32_t>(counter_low), static_cast<uint32_t>(counter_low >> 32),
                     static_cast<uint32_t>(counter_high), static_cast<uint32_t>(counter_high >> 32)}};
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t first = uint64_t{kPhiloxFactor0} * block.words[0];
    const uint64_t second = uint64_t{kPhiloxFactor1} * block.words[2];
    block = {{static_cast<uint32_t>(second >> 32) ^ block.words[1] ^ key0, static_cast<uint32_t>(second),
              static_cast<uint32_t>(first >> 32) ^ block.words[3] ^ key1, static_cast<uint32_t>(first)}};
    key0 += kPhiloxStep0;
    key1 += kPhiloxStep1;
  }
  return block;
}

}  // namespace ramet
