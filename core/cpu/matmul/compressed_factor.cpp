#include <ramet/core/cpu/matmul/compressed_factor.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/matmul/compressed_factor.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/matmul/blocks-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

template <class Block, class T>
HWY_INLINE void widen_run(T* HWY_RESTRICT to, const uint8_t* from, int64_t length) {
  for (int64_t first = 0; first < length; first += kBlockValues, from += Block::kBytes) {
    const Block block(reinterpret_cast<const std::byte*>(from));
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kBlockValues; i += kPackSize) AllLanes::store(to + first + i, block[i]);
  }
}

/// A format with blocks fills up the last one.
template <class T>
HWY_INLINE void widen_line(T* to, const uint8_t* from, int64_t length, Compression format) {
  if (format == Compression::BFloat16) {
    const auto* values = reinterpret_cast<const BFloat16*>(from);
    for_each_pack<float>(length, [&](int64_t i, auto lanes) { lanes.store(to + i, lanes.load(values + i)); });
  } else if (format == Compression::Int8) {
    widen_run<ScaledBlock<Compression::Int8>>(to, from, length);
  } else {
    widen_run<ScaledBlock<Compression::Int4>>(to, from, length);
  }
}

/// `to.length` values of each of `to.count` lines, which lie `line_bytes` apart.
void widen_lines(const Patch& to, const uint8_t* from, int64_t line_bytes, Compression format) {
  auto* first = const_cast<std::byte*>(to.data);
  for (int64_t line = 0; line < to.count; ++line, from += line_bytes) {
    if (to.element_size == sizeof(float)) {
      widen_line(reinterpret_cast<float*>(first) + line * to.stride, from, to.length, format);
    } else {
      widen_line(reinterpret_cast<BFloat16*>(first) + line * to.stride, from, to.length, format);
    }
  }
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
namespace {

using kernels::kBlockValues;

HWY_EXPORT(widen_lines);

void widen_blocks(const Tensor& out, const Tensor& blocks, Compression format) {
  const int64_t columns = out.size(1);
  const int64_t whole = columns / kBlockValues * kBlockValues;
  const int64_t size = element_size(out.dtype());
  auto* const first = static_cast<std::byte*>(out.data_ptr());
  const uint8_t* const source = blocks.data_ptr<uint8_t>();
  const int64_t line_bytes = blocks.stride(0);
  parallel_for_each(out.device(), out.size(0), columns, [&](int64_t row) {
    std::byte* to = first + row * columns * size;
    const uint8_t* from = source + row * line_bytes;
    HWY_DYNAMIC_DISPATCH(widen_lines)({to, size, 0, 1, whole}, from, 0, format);
    if (whole == columns) return;
    alignas(float) std::array<std::byte, kBlockValues * sizeof(float)> rest;
    from += whole / kBlockValues * kernels::block_bytes(format);
    HWY_DYNAMIC_DISPATCH(widen_lines)({rest.data(), size, 0, 1, kBlockValues}, from, 0, format);
    std::memcpy(to + whole * size, rest.data(), (columns - whole) * size);
  });
}

RAMET_REGISTER_KERNEL(widen_blocks, CPU, widen_blocks);

}  // namespace

CompressedFactor::CompressedFactor(const Tensor& factor) : is_row_major_(!is_transposed_matrix(factor)) {
  const CompressedMatrix& matrix = *compressed_matrix(factor);
  format_ = matrix.format;
  data_ = static_cast<const uint8_t*>(matrix.blocks.data_ptr());
  line_bytes_ = matrix.blocks.nbytes() / matrix.rows;
}

int64_t CompressedFactor::offset_of(int64_t index) const {
  return index / kBlockValues *
         (kernels::has_blocks(format_) ? kernels::block_bytes(format_)
                                       : kBlockValues * element_size(kBFloat16));
}

Patch CompressedFactor::patch(Range rows, Range columns) const {
  if (rows.empty() || columns.empty()) return {};
  const auto [lines, run] = is_row_major_ ? std::pair(rows, columns) : std::pair(columns, rows);
  return {reinterpret_cast<const std::byte*>(data_) + lines.begin * line_bytes_ + offset_of(run.begin), 1,
          line_bytes_, lines.size(), offset_of(run.end + kBlockValues - 1) - offset_of(run.begin)};
}

Patch CompressedFactor::widen(void* room, DType dtype, Range lines, Range run) const {
  const int64_t before = run.begin % kBlockValues;
  Patch wide{static_cast<const std::byte*>(room), element_size(dtype),
             kernels::blocks_in(before + run.size()) * kBlockValues, lines.size(), before + run.size()};
  HWY_DYNAMIC_DISPATCH(widen_lines)(wide, data_ + lines.begin * line_bytes_ + offset_of(run.begin),
                                    line_bytes_, format_);
  wide.data += before * wide.element_size;
  wide.length = run.size();
  return wide;
}

}  // namespace ramet::cpu
#endif
