#pragma once

// How a compressed matrix holds its rows. The integer formats cut each row into blocks of 32 values, and fill
// the last with zeros. A value is a bfloat16 scale times an integer, which float32 holds exactly, so every
// device widens it to the same number.

#include <ramet/core/kernels/dispatch.h>
#include <ramet/core/kernels/math.h>

namespace ramet {

enum class Compression : uint8_t {
  /// The values themselves, in any floating dtype. It serves only to keep an update apart from them.
  None,
  BFloat16,
  /// A scale, and 32 signed bytes.
  Int8,
  /// A scale for each half, and 16 bytes. Byte i has the `int4_level` of value i in its lower bits, and that
  /// of value i + 16 in its upper ones.
  Int4,
};

namespace kernels {

inline constexpr int64_t kBlockValues = 32;
inline constexpr int64_t kHalfBlock = kBlockValues / 2;

constexpr bool has_blocks(Compression format) {
  return format == Compression::Int8 || format == Compression::Int4;
}
/// The bytes of a block's scales, which come first.
constexpr int64_t scale_bytes(Compression format) { return format == Compression::Int8 ? 2 : 4; }
constexpr int64_t block_bytes(Compression format) {
  return scale_bytes(format) + (format == Compression::Int8 ? kBlockValues : kHalfBlock);
}
constexpr int64_t blocks_in(int64_t values) { return (values + kBlockValues - 1) / kBlockValues; }

/// The levels are closer near zero, where most weights lie: they are fitted to normal numbers by Lloyd's
/// algorithm, and shifted to include zero. Checkpoints depend on them.
inline constexpr std::array<int8_t, 16> kInt4Levels = {-127, -100, -76, -57, -40, -26, -13, 0,
                                                       12,   24,   36,  49,  62,  77,  94,  115};

/// `kInt4Levels[code]`, from registers: a GPU would index an array in memory.
RAMET_INLINE int int4_level(int code) {
  constexpr auto kWords = std::bit_cast<std::array<uint64_t, 2>>(kInt4Levels);
  constexpr uint64_t kLower = kWords[0];
  constexpr uint64_t kUpper = kWords[1];
  return static_cast<int8_t>((code < 8 ? kLower : kUpper) >> (code % 8 * 8));
}

RAMET_INLINE float block_scale(const uint8_t* bytes) {
  return std::bit_cast<float>((uint32_t{bytes[0]} | uint32_t{bytes[1]} << 8) << 16);
}

RAMET_INLINE float block_value(Compression format, const uint8_t* block, int index) {
  const uint8_t* codes = block + scale_bytes(format);
  if (format == Compression::Int8)
    return block_scale(block) * static_cast<float>(static_cast<int8_t>(codes[index]));
  const int64_t half = index / kHalfBlock;
  return block_scale(block + 2 * half) *
         static_cast<float>(int4_level(codes[index % kHalfBlock] >> (4 * half) & 15));
}

/// `out` [rows, count] is contiguous, and float32 or bfloat16. It gets the values of the uint8 `blocks`
/// [rows, bytes], without the zeros that fill them up.
inline constinit Kernel<void(const Tensor& out, const Tensor& blocks, Compression format)> widen_blocks{
    "widen_blocks"};

}  // namespace kernels
}  // namespace ramet
