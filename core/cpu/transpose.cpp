#include <ramet/core/cpu/runtime/parallel.h>
#include <ramet/core/cpu/transpose.h>

#include <cstring>

namespace ramet::cpu {
namespace {

constexpr int64_t kBlock = 4;
/// Rows of the result that are written together, so that what is read fills whole cache lines.
constexpr int64_t kStrip = 32;

template <class Bits>
void transpose_block(Bits* to, int64_t to_pitch, const Bits* from, int64_t from_pitch) {
  using Quad [[gnu::vector_size(kBlock * sizeof(Bits))]] = Bits;
  const auto read = [&](int64_t row) {
    Quad quad;
    std::memcpy(&quad, from + row * from_pitch, sizeof(quad));
    return quad;
  };
  const auto write = [&](int64_t row, Quad quad) { std::memcpy(to + row * to_pitch, &quad, sizeof(quad)); };
  const auto zip_low = [](Quad a, Quad b) { return Quad{a[0], b[0], a[1], b[1]}; };
  const auto zip_high = [](Quad a, Quad b) { return Quad{a[2], b[2], a[3], b[3]}; };
  const Quad even_low = zip_low(read(0), read(2));
  const Quad even_high = zip_high(read(0), read(2));
  const Quad odd_low = zip_low(read(1), read(3));
  const Quad odd_high = zip_high(read(1), read(3));
  write(0, zip_low(even_low, odd_low));
  write(1, zip_high(even_low, odd_low));
  write(2, zip_low(even_high, odd_high));
  write(3, zip_high(even_high, odd_high));
}

/// The last block of a row or a column overlaps its neighbour, and the last strip takes the rows left over.
template <class Bits>
void transpose(Device device, Bits* out, const Bits* source, const kernels::StridedShape<2>& shape) {
  const size_t row_dim = shape.sizes.size() - 2;
  const int64_t rows = shape.sizes[row_dim];
  const int64_t columns = shape.sizes.back();
  const int64_t to_pitch = shape.strides[0][row_dim];
  const int64_t from_pitch = shape.strides[1].back();
  const int64_t strips = std::max<int64_t>(rows / kStrip, 1);
  const int64_t matrices = shape.sizes.slice(0, row_dim).product();
  parallel_for_each(device, matrices * strips, rows / strips * columns, [=, &shape](int64_t item) {
    Bits* to = out;
    const Bits* from = source;
    int64_t rest = item / strips;
    for (size_t dim = row_dim; dim-- > 0; rest /= shape.sizes[dim]) {
      to += rest % shape.sizes[dim] * shape.strides[0][dim];
      from += rest % shape.sizes[dim] * shape.strides[1][dim];
    }
    const int64_t first = item % strips * kStrip;
    const int64_t end = item % strips == strips - 1 ? rows : first + kStrip;
    for (int64_t column = 0; column < columns; column += kBlock) {
      const int64_t j = std::min(column, columns - kBlock);
      for (int64_t row = first; row < end; row += kBlock) {
        const int64_t i = std::min(row, end - kBlock);
        transpose_block(to + i * to_pitch + j, to_pitch, from + j * from_pitch + i, from_pitch);
      }
    }
  });
}

}  // namespace

bool copy_transposed(const Tensor& out, const void* source, const kernels::StridedShape<2>& shape) {
  const size_t dims = shape.sizes.size();
  if (dims < 2 || shape.strides[0][dims - 1] != 1 || shape.strides[1][dims - 2] != 1) return false;
  if (shape.sizes[dims - 1] < kBlock || shape.sizes[dims - 2] < kBlock) return false;
  const auto copy_as = [&]<class Bits>(Bits /*type*/) {
    transpose(out.device(), static_cast<Bits*>(out.data_ptr()), static_cast<const Bits*>(source), shape);
    return true;
  };
  const int64_t size = element_size(out.dtype());
  return size == 4 ? copy_as(uint32_t{}) : size == 2 && copy_as(uint16_t{});
}

}  // namespace ramet::cpu
