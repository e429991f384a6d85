#include <ramet/core/cpu/dropout.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/dropout.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/simd-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kDrawsAtOnce = 256;

#if HWY_TARGET == HWY_SCALAR

constexpr int64_t kPhiloxBlocks = 1;

void philox_blocks(uint32_t* words, uint64_t key, uint64_t counter) {
  std::ranges::copy(philox(key, counter).words, words);
}

#else

/// A round waits for its products, so several vectors take turns.
constexpr int64_t kPhiloxVectors = 2;
constexpr int64_t kPhiloxBlocks = kPhiloxVectors * kPackSize / 2;

/// `philox` for consecutive counters. Each word is the lower half of a 64-bit lane, where a product needs it.
void philox_blocks(uint32_t* words, uint64_t key, uint64_t counter) {
  const hn::ScalableTag<uint64_t> wide;
  const hn::ScalableTag<uint32_t> narrow;
  using Lanes = hn::Vec<decltype(wide)>;
  struct Blocks {
    Lanes first, second, third, fourth;
  };
  const auto times = [&](Lanes word, uint32_t factor) {
    return hn::MulEven(hn::BitCast(narrow, word), hn::Set(narrow, factor));
  };
  std::array<Blocks, kPhiloxVectors> all;
  for (int64_t i = 0; i < kPhiloxVectors; ++i) {
    const Lanes counters = hn::Add(hn::Iota(wide, 0), hn::Set(wide, counter + i * kPackSize / 2));
    all[i] = {counters, hn::ShiftRight<32>(counters), hn::Zero(wide), hn::Zero(wide)};
  }
  Lanes key0 = hn::Set(wide, key);
  Lanes key1 = hn::Set(wide, key >> 32);
  // Unrolled, GCC would finish one vector before it starts the next.
  HWY_UNROLL(1)
  for (int round = 0; round < kPhiloxRounds; ++round) {
    for (Blocks& blocks : all) {
      const Lanes early = times(blocks.first, kPhiloxFactor0);
      const Lanes late = times(blocks.third, kPhiloxFactor1);
      blocks = {hn::Xor3(hn::ShiftRight<32>(late), blocks.second, key0), late,
                hn::Xor3(hn::ShiftRight<32>(early), blocks.fourth, key1), early};
    }
    key0 = hn::Add(key0, hn::Set(wide, kPhiloxStep0));
    key1 = hn::Add(key1, hn::Set(wide, kPhiloxStep1));
  }
  const auto paired = [&](Lanes lower, Lanes upper) {
    return hn::Or(hn::And(lower, hn::Set(wide, UINT32_MAX)), hn::ShiftLeft<32>(upper));
  };
  for (const Blocks& blocks : all) {
    const Lanes front = paired(blocks.first, blocks.second);
    const Lanes back = paired(blocks.third, blocks.fourth);
    hn::StoreU(hn::BitCast(narrow, hn::InterleaveWholeLower(wide, front, back)), narrow, words);
    hn::StoreU(hn::BitCast(narrow, hn::InterleaveWholeUpper(wide, front, back)), narrow, words + kPackSize);
    words += 2 * kPackSize;
  }
}

#endif

template <class Real>
HWY_NOINLINE void fill_factors(Real* factors, int64_t count, uint64_t key, uint64_t first, double p) {
  const auto threshold = static_cast<uint32_t>(std::min<uint64_t>(kernels::drop_threshold(p), UINT32_MAX));
  const auto kept = static_cast<Real>(p < 1 ? 1 / (1 - p) : 0);
  std::array<uint32_t, kDrawsAtOnce + 4 * kPhiloxBlocks> words;
  for (int64_t done = 0; done < count; done += kDrawsAtOnce) {
    const int64_t size = std::min(kDrawsAtOnce, count - done);
    const auto skipped = static_cast<int64_t>(first % 4);
    for (int64_t block = 0; 4 * block < skipped + size; block += kPhiloxBlocks)
      philox_blocks(&words[4 * block], key, (first + done) / 4 + block);
    for (int64_t i = 0; i < size; ++i) factors[done + i] = words[skipped + i] >= threshold ? kept : 0;
  }
}

void fill_float_factors(float* factors, int64_t count, uint64_t key, uint64_t first, double p) {
  fill_factors(factors, count, key, first, p);
}

void dropout(const Tensor& out, const Tensor& x, RandomStream stream, double p, const Tensor& places) {
  constexpr int64_t kCostOfADraw = 2;
  const int64_t* place = places.defined() ? places.data_ptr<int64_t>() : nullptr;
  const int64_t total = x.numel();
  if (total == 0) return;
  const int64_t row_size = place != nullptr ? total / places.numel() : kDrawsAtOnce;
  visit_floating(x.dtype(), [&]<class T> {
    const T* in = x.data_ptr<T>();
    T* values = out.data_ptr<T>();
    parallel_for_each(out.device(), ceil_div(total, row_size), row_size * kCostOfADraw, [&](int64_t row) {
      std::array<ComputeType<T>, kDrawsAtOnce> factors;
      const uint64_t offset = stream.offset + (place != nullptr ? (place[row] - row) * row_size : 0);
      const int64_t end = std::min((row + 1) * row_size, total);
      for (int64_t first = row * row_size; first < end; first += kDrawsAtOnce) {
        const int64_t count = std::min(kDrawsAtOnce, end - first);
        fill_factors(factors.data(), count, stream.key, offset + first, p);
        for_each_pack<T>(count, [&](int64_t i, auto lanes) {
          lanes.store(values + first + i, lanes.load(in + first + i) * lanes.load(&factors[i]));
        });
      }
    });
  });
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {

RAMET_REGISTER_SIMD_KERNEL(dropout);
HWY_EXPORT(fill_float_factors);

void dropout_factors(float* factors, int64_t count, uint64_t key, uint64_t first, double p) {
  HWY_DYNAMIC_DISPATCH(fill_float_factors)(factors, count, key, first, p);
}

void dropout_factors(double* factors, int64_t count, uint64_t key, uint64_t first, double p) {
  HWY_STATIC_DISPATCH(fill_factors)(factors, count, key, first, p);
}

}  // namespace ramet::cpu
#endif
