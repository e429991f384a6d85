#include <ramet/core/cpu/matmul/compressed_factor.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/matmul/compressed_factor.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/simd-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

using kernels::kBlockValues;
using kernels::kHalfBlock;

template <class T>
HWY_INLINE void store_half_block(T* to, const int8_t* levels, const uint8_t* scale_bytes) {
  BFloat16 scale;
  std::memcpy(&scale, scale_bytes, sizeof(scale));
  const hn::RebindToSigned<FloatTag> integers;
  HWY_UNROLL(4)
  for (int64_t i = 0; i < kHalfBlock; i += kPackSize) {
    const auto wide = hn::PromoteTo(integers, hn::LoadU(hn::Rebind<int8_t, FloatTag>(), levels + i));
    AllLanes::store(to + i, Pack(hn::ConvertTo(kFloats, wide)) * Pack(static_cast<float>(scale)));
  }
}

HWY_INLINE void look_up_levels(int8_t* levels, const uint8_t* codes) {
#if HWY_TARGET == HWY_SCALAR
  for (int64_t i = 0; i < kBlockValues; ++i)
    levels[i] = kernels::kInt4Levels[codes[i % kHalfBlock] >> (i / kHalfBlock * 4) & 15];
#else
  const hn::Full128<uint8_t> bytes;
  const hn::Full128<int8_t> numbers;
  const auto table = hn::LoadU(numbers, kernels::kInt4Levels.data());
  const auto both = hn::LoadU(bytes, codes);
  const auto lower = hn::BitCast(numbers, hn::And(both, hn::Set(bytes, 15)));
  const auto upper = hn::BitCast(numbers, hn::ShiftRight<4>(both));
  hn::StoreU(hn::TableLookupBytes(table, lower), numbers, levels);
  hn::StoreU(hn::TableLookupBytes(table, upper), numbers, levels + kHalfBlock);
#endif
}

/// A format with blocks fills up the last one.
template <class T>
HWY_INLINE void widen_line(T* to, const uint8_t* from, int64_t length, Compression format) {
  if (format == Compression::BFloat16) {
    const auto* values = reinterpret_cast<const BFloat16*>(from);
    for_each_pack<float>(length, [&](int64_t i, auto lanes) { lanes.store(to + i, lanes.load(values + i)); });
  } else if (format == Compression::Int8) {
    for (int64_t i = 0; i < length; i += kBlockValues, from += kernels::block_bytes(Compression::Int8)) {
      const auto* levels = reinterpret_cast<const int8_t*>(from + kernels::scale_bytes(Compression::Int8));
      store_half_block(to + i, levels, from);
      store_half_block(to + i + kHalfBlock, levels + kHalfBlock, from);
    }
  } else {
    for (int64_t i = 0; i < length; i += kBlockValues, from += kernels::block_bytes(Compression::Int4)) {
      std::array<int8_t, kBlockValues> levels;
      look_up_levels(levels.data(), from + kernels::scale_bytes(Compression::Int4));
      store_half_block(to + i, levels.data(), from);
      store_half_block(to + i + kHalfBlock, levels.data() + kHalfBlock, from + sizeof(BFloat16));
    }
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

template <class T>
HWY_INLINE float dot(const float* x, const T* line, int64_t length) {
  // Separate sums need not wait for each other.
  std::array<Pack, 4> sums{Pack(0), Pack(0), Pack(0), Pack(0)};
  constexpr int64_t kStep = 4 * kPackSize;
  int64_t first = 0;
  for (; first + kStep <= length; first += kStep) {
    HWY_UNROLL(4)
    for (int64_t i = 0; i < 4; ++i) {
      const int64_t at = first + i * kPackSize;
      sums[i] = hn::MulAdd(AllLanes::load(x + at).raw, AllLanes::load(line + at).raw, sums[i].raw);
    }
  }
  for_each_pack<float>(length - first, [&](int64_t i, auto lanes) {
    sums[0] += lanes.load(x + first + i) * lanes.load(line + first + i);
  });
  return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

void add_dots(float* sums, const float* x, const Patch& lines) {
  for (int64_t i = 0; i < lines.count; ++i) {
    sums[i] += lines.element_size == sizeof(float)
                   ? dot(x, reinterpret_cast<const float*>(lines.data) + i * lines.stride, lines.length)
                   : dot(x, reinterpret_cast<const BFloat16*>(lines.data) + i * lines.stride, lines.length);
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
HWY_EXPORT(add_dots);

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

void multiply_row_by_compressed(const Product& product, const Epilogue& epilogue) {
  constexpr int64_t kLines = 4;
  constexpr int64_t kRun = 1024;
  const CompressedFactor factor(product.b);
  const Tensor row = product.a.to(kFloat32).contiguous();
  const float* const x = row.data_ptr<float>();
  const float* const bias = product.bias.defined() ? product.bias.data_ptr<float>() : nullptr;
  float* const out = product.out.dtype() == kFloat32 ? product.out.data_ptr<float>() : nullptr;
  const Range depth{0, row.numel()};
  parallel_for(row.device(), product.out.numel(), depth.end, [&](int64_t begin, int64_t end) {
    const Range own{begin, end};
    for (Range lines = own.first(kLines); !lines.empty(); lines = own.after(lines, kLines)) {
      std::array<float, kLines> sums{};
      if (bias != nullptr) std::copy_n(bias + lines.begin, lines.size(), sums.begin());
      for (Range run = depth.first(kRun); !run.empty(); run = depth.after(run, kRun)) {
        HWY_DYNAMIC_DISPATCH(add_dots)(sums.data(), x + run.begin,
                                       factor.widen(thread_workspace(), product.a.dtype(), lines, run));
      }
      if (out != nullptr && epilogue.only_stores()) {
        std::copy_n(sums.begin(), lines.size(), out + lines.begin);
      } else {
        epilogue.finish(sums.data(), lines.begin, lines.size());
      }
    }
  });
}

}  // namespace ramet::cpu
#endif
