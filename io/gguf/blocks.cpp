// The blocks have the bits of llama.cpp's reference, which rounds each product before it adds. So this file
// is compiled without fused multiply-adds.

#include <ramet/core/half.h>
#include <ramet/io/gguf/blocks.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace ramet::io {
namespace {

constexpr size_t kBlockValues = 32;
using BlockValues = std::span<const float, kBlockValues>;

/// The first value of the largest magnitude.
float extreme_of(BlockValues values) {
  return std::ranges::max(values, {}, [](float value) { return std::abs(value); });
}

/// A scale without a finite inverse is 0 in float16 anyway.
float inverse_of(float scale) { return std::isfinite(1 / scale) ? 1 / scale : 0; }

/// A value is `scale * level`.
struct Q8Block {
  Float16 scale;
  std::array<int8_t, kBlockValues> levels{};

  explicit Q8Block(BlockValues values) {
    const float step = std::abs(extreme_of(values)) / 127;
    const float inverse = inverse_of(step);
    scale = step;
    for (size_t i = 0; i < kBlockValues; ++i)
      levels[i] = static_cast<int8_t>(std::round(values[i] * inverse));
  }
};

/// A value is `scale * (level - 8)`. The first half of the levels has the low bits of the bytes.
struct Q4Block {
  Float16 scale;
  std::array<uint8_t, kBlockValues / 2> levels{};

  explicit Q4Block(BlockValues values) {
    const float step = extreme_of(values) / -8;
    const float inverse = inverse_of(step);
    const auto level = [&](size_t i) { return std::min(15, static_cast<int>(values[i] * inverse + 8.5F)); };
    scale = step;
    for (size_t i = 0; i < levels.size(); ++i) levels[i] = level(i) | level(i + levels.size()) << 4;
  }
};

template <class Number>
struct PlainBlock {
  Number scale;

  explicit PlainBlock(std::span<const float, 1> value) : scale(value[0]) {}
};

template <class Block, size_t kValues>
bool encode(std::span<const float> values, std::string& bytes) {
  size_t end = bytes.size();
  bytes.resize(end + values.size() / kValues * sizeof(Block));
  bool fits = true;
  for (size_t first = 0; first < values.size(); first += kValues, end += sizeof(Block)) {
    const Block block(values.subspan(first).first<kValues>());
    fits &= std::isfinite(static_cast<float>(block.scale));
    std::memcpy(&bytes[end], &block, sizeof(Block));
  }
  return fits;
}

template <class Block, size_t kValues = 1>
constexpr GgufType type_of(std::string_view name, uint32_t id, uint32_t file_type) {
  return {name, id, file_type, kValues, sizeof(Block), encode<Block, kValues>};
}

static_assert(sizeof(Q8Block) == 34 && sizeof(Q4Block) == 18);

}  // namespace

const GgufType kGgufF32 = type_of<PlainBlock<float>>("f32", 0, 0);
const GgufType kGgufF16 = type_of<PlainBlock<Float16>>("f16", 1, 1);
const GgufType kGgufBF16 = type_of<PlainBlock<BFloat16>>("bf16", 30, 32);
const GgufType kGgufQ8_0 = type_of<Q8Block, kBlockValues>("q8_0", 8, 7);
const GgufType kGgufQ4_0 = type_of<Q4Block, kBlockValues>("q4_0", 2, 2);

}  // namespace ramet::io
