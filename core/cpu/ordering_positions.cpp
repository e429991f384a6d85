// Finding positions, and moving elements by them.

#include <ramet/core/cpu/runtime/parallel.h>
#include <ramet/core/kernels/ordering.h>
#include <ramet/core/visit_dtype.h>

#include <cstring>
#include <numeric>

namespace ramet::cpu {
namespace {

/// Calls `body(row, element)` for each element of a matrix, counted in row-major order.
template <class Body>
void for_each_in_rows(const Tensor& matrix, int64_t cost, const Body& body) {
  const int64_t width = matrix.size(1);
  parallel_for(matrix.device(), matrix.numel(), cost, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin / width, i = begin; i < end; ++row) {
      for (const int64_t stop = std::min(end, (row + 1) * width); i < stop; ++i) body(row, i);
    }
  });
}

void take_distinct(const Tensor& out, const Tensor& x, const Tensor& positions) {
  const auto* at = positions.data_ptr<int64_t>();
  const int64_t length = x.size(1);
  visit_bits(x.dtype(), [&]<class Bits> {
    auto* to = static_cast<Bits*>(out.data_ptr());
    const auto* from = static_cast<const Bits*>(x.data_ptr());
    for_each_in_rows(positions, 2, [=](int64_t row, int64_t i) {
      // Under a random mask, a branch would be mispredicted.
      const int64_t inside =
          -static_cast<int64_t>(static_cast<uint64_t>(at[i]) < static_cast<uint64_t>(length));
      Bits value = 0;
      if (length > 0) std::memcpy(&value, from + row * length + (at[i] & inside), sizeof(Bits));
      value &= static_cast<Bits>(inside);
      std::memcpy(to + i, &value, sizeof(Bits));
    });
  });
}

void put_distinct(const Tensor& out, const Tensor& source, const Tensor& positions) {
  const auto* at = positions.data_ptr<int64_t>();
  const int64_t length = out.size(1);
  visit_bits(out.dtype(), [&]<class Bits> {
    auto* to = static_cast<Bits*>(out.data_ptr());
    const auto* from = static_cast<const Bits*>(source.data_ptr());
    for_each_in_rows(positions, 2, [=](int64_t row, int64_t i) {
      if (at[i] >= 0 && at[i] < length) std::memcpy(to + row * length + at[i], from + i, sizeof(Bits));
    });
  });
}

void find_intervals(const Tensor& out, const Tensor& ends, const Tensor& values) {
  constexpr int64_t kCostOfSearch = 32;
  auto* found = out.data_ptr<int64_t>();
  const auto* end = ends.data_ptr<int64_t>();
  const auto* value = values.data_ptr<int64_t>();
  const int64_t length = ends.size(1);
  for_each_in_rows(values, kCostOfSearch, [=](int64_t row, int64_t i) {
    found[i] = kernels::interval_of(value[i], end + row * length, length);
  });
}

void find_true(const Tensor& out, const Tensor& mask) {
  constexpr int64_t kBlock = 2048;
  const bool* flags = mask.data_ptr<bool>();
  const int64_t count = mask.numel();
  const int64_t blocks = ceil_div(count, kBlock);
  const auto end_of = [&](int64_t block) { return std::min(count, (block + 1) * kBlock); };
  std::vector<int64_t> first_rows(blocks);
  parallel_for_each(mask.device(), blocks, kBlock, [&](int64_t block) {
    first_rows[block] = std::count(flags + block * kBlock, flags + end_of(block), true);
  });
  std::exclusive_scan(first_rows.begin(), first_rows.end(), first_rows.begin(), int64_t{0});

  const kernels::Coordinates coordinates(mask.sizes());
  auto* table = out.data_ptr<int64_t>();
  parallel_for_each(mask.device(), blocks, 4 * kBlock, [&](int64_t block) {
    // Writing every position needs no branch, which a random mask would have mispredicted.
    std::array<int64_t, kBlock> positions;
    int64_t found = 0;
    for (int64_t i = block * kBlock, end = end_of(block); i < end; ++i) {
      positions[found] = i;
      found += static_cast<int64_t>(flags[i]);
    }
    for (int64_t i = 0; i < found; ++i) coordinates.write(table, first_rows[block] + i, positions[i]);
  });
}

int64_t read_size(const Tensor& size, std::string_view /*op*/) { return size.item<int64_t>(); }

RAMET_REGISTER_KERNEL(take_distinct, CPU, take_distinct);
RAMET_REGISTER_KERNEL(put_distinct, CPU, put_distinct);
RAMET_REGISTER_KERNEL(find_intervals, CPU, find_intervals);
RAMET_REGISTER_KERNEL(find_true, CPU, find_true);
RAMET_REGISTER_KERNEL(read_size, CPU, read_size);

}  // namespace
}  // namespace ramet::cpu
