// The innermost loop of matrix products: one block of the result, summed in registers.

#if defined(RAMET_CORE_CPU_MICROKERNEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_MICROKERNEL_INL_H
#undef RAMET_CORE_CPU_MICROKERNEL_INL_H
#else
#define RAMET_CORE_CPU_MICROKERNEL_INL_H
#endif

#include <ramet/core/cpu/simd-inl.h>

#include <utility>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

/// The largest block. Its sums take 12 of 16 vector registers, or 16 of 32.
inline constexpr int64_t kBlockRows = kPackSize == 16 || HWY_ARCH_ARM_A64 ? 8 : 6;
inline constexpr int64_t kBlockColumns = 2 * kPackSize;

/// What each float of a factor stands for: itself, or the bfloat16 numbers of two steps of the depth.
enum class Word : uint8_t { Single, Pair };

/// For bfloat16 factors, where the processor `has_native_bfloat16`.
inline constexpr Word kDensestWord = HWY_TARGET == HWY_AVX3 ? Word::Pair : Word::Single;

template <Word kWord>
HWY_INLINE Pack multiply_add(Pack a, Pack b, Pack sum) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kWord == Word::Pair) {
    // Highway has it only with GCC 14, and for an instruction set that all kernels would be compiled for.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw.raw) : "v"(a.raw.raw), "v"(b.raw.raw));
    return sum;
  }
#endif
  return hn::MulAdd(a.raw, b.raw, sum.raw);
}

/// out = a @ b + addend. Strides count floats, and nothing has to be aligned. Each sum runs through the depth
/// in order and takes its addend last, so it does not depend on where in a block it lies.
struct BlockProduct {
  float* out;
  int64_t out_stride;
  /// Read one number at a time, so it may be transposed at no cost.
  const float* a;
  int64_t a_row_step;
  int64_t a_depth_step;
  /// Read in whole packs: its rows must be readable up to the next multiple of `kPackSize` columns.
  const float* b;
  int64_t b_stride;
  int64_t depth;
  /// Null for none, `out` to accumulate, or a bias with a stride of 0.
  const float* addend = nullptr;
  int64_t addend_stride = 0;
};

/// For a block whose last pack is cut short. `sums` has rows of `kBlockColumns`.
HWY_NOINLINE inline void store_ragged_block(const BlockProduct& p, const float* sums, int64_t rows,
                                            int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for_each_pack<float>(columns, [&](int64_t i, auto lanes) {
      Pack sum = AllLanes::load(sums + row * kBlockColumns + i);
      if (p.addend != nullptr) sum += lanes.load(p.addend + row * p.addend_stride + i);
      lanes.store(p.out + row * p.out_stride + i, sum);
    });
  }
}

/// Inlined where the steps are constants, it needs a tenth fewer instructions. That counts where two threads
/// share a core. It fetches `b` into the first cache `kStepsAhead` steps of the depth early.
template <Word kWord, int64_t kRows, int64_t kPacks, int64_t kStepsAhead = 0>
HWY_INLINE void multiply_inlined_block(const BlockProduct& p, int64_t columns) {
  std::array<Pack, kRows * kPacks> sums;
  HWY_UNROLL(16)
  for (int64_t i = 0; i < kRows * kPacks; ++i) sums[i] = Pack(0);

  const float* a = p.a;
  const float* b = p.b;
  HWY_UNROLL(4)
  for (int64_t k = p.depth; k > 0; --k, a += p.a_depth_step, b += p.b_stride) {
    if constexpr (kStepsAhead > 0) __builtin_prefetch(b + kStepsAhead * p.b_stride);
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kRows * kPacks; ++i) {
      sums[i] = multiply_add<kWord>(Pack(a[i / kPacks * p.a_row_step]),
                                    AllLanes::load(b + i % kPacks * kPackSize), sums[i]);
    }
  }

  const auto place = [](int64_t i, int64_t stride) { return i / kPacks * stride + i % kPacks * kPackSize; };
  if (columns < kPacks * kPackSize) [[unlikely]] {
    std::array<float, kRows * kBlockColumns> spilled;
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kRows * kPacks; ++i) AllLanes::store(&spilled[place(i, kBlockColumns)], sums[i]);
    return store_ragged_block(p, spilled.data(), kRows, columns);
  }
  if (p.addend != nullptr) {
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kRows * kPacks; ++i)
      sums[i] += AllLanes::load(p.addend + place(i, p.addend_stride));
  }
  float* const out = p.out;
  const int64_t stride = p.out_stride;
  HWY_UNROLL(16)
  for (int64_t i = 0; i < kRows * kPacks; ++i) AllLanes::store(out + place(i, stride), sums[i]);
}

template <Word kWord, int64_t kRows, int64_t kPacks>
HWY_NOINLINE void multiply_fixed_block(const BlockProduct& product, int64_t columns) {
  multiply_inlined_block<kWord, kRows, kPacks>(product, columns);
}

template <Word kWord, int64_t... kIndex>
constexpr auto block_functions(std::integer_sequence<int64_t, kIndex...> /*all*/) {
  return std::array{multiply_fixed_block<kWord, kIndex / 2 + 1, kIndex % 2 + 1>...};
}

/// A block of 1 to `kBlockRows` rows and 1 to `kBlockColumns` columns; nothing beyond it is written. It runs
/// at the processor's peak from four rows on, if `a` is in the first cache and `b` without gaps in the
/// second.
template <Word kWord = Word::Single>
HWY_INLINE void multiply_block(const BlockProduct& product, int64_t rows, int64_t columns) {
  static constexpr auto kFunctions =
      block_functions<kWord>(std::make_integer_sequence<int64_t, 2 * kBlockRows>());
  kFunctions[2 * (rows - 1) + (columns > kPackSize ? 1 : 0)](product, columns);
}

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
