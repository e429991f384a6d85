#include <ramet/core/kernels/convert.h>
#include <ramet/core/kernels/reductions.h>

#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/sum.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/column_sums-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

using kernels::ReducedShape;

template <class T>
void sum_integers(const Tensor& out, const T* x, ReducedShape shape) {
  auto* totals = out.data_ptr<int64_t>();
  parallel_for_each(out.device(), shape.outer, shape.extent * shape.inner, [&](int64_t outer) {
    int64_t* line = totals + outer * shape.inner;
    const T* matrix = x + outer * shape.extent * shape.inner;
    std::fill_n(line, shape.inner, 0);
    for (int64_t row = 0; row < shape.extent; ++row) {
      for (int64_t i = 0; i < shape.inner; ++i) line[i] += matrix[row * shape.inner + i];
    }
  });
}

/// Long rows are cut at fixed places, so that several threads can share one.
template <class T, class Finish>
void sum_rows(Device device, const T* x, ReducedShape shape, const Finish& finish) {
  constexpr int64_t kPiece = int64_t{1} << 15;
  const auto sum_piece = [&](int64_t row, int64_t start) {
    const T* piece = x + row * shape.extent + start;
    return sum_over<T>(std::min(kPiece, shape.extent - start),
                       [&](int64_t i, auto lanes) { return lanes.load(piece + i); });
  };
  const int64_t pieces = ceil_div(shape.extent, kPiece);
  if (pieces <= 1) {
    return parallel_for_each(device, shape.outer, shape.extent,
                             [&](int64_t row) { finish(row, sum_piece(row, 0)); });
  }
  const Tensor scratch = empty({shape.outer, pieces}, {kFloat64, device});
  auto* partials = scratch.data_ptr<double>();
  parallel_for_each(device, scratch.numel(), kPiece,
                    [&](int64_t item) { partials[item] = sum_piece(item / pieces, item % pieces * kPiece); });
  for (int64_t row = 0; row < shape.outer; ++row) {
    finish(row, std::accumulate(partials + row * pieces, partials + (row + 1) * pieces, 0.0));
  }
}

template <class T>
void sum_floats(const Tensor& out, const T* x, ReducedShape shape, double divisor) {
  void* totals = out.data_ptr();
  const bool same_dtype = out.dtype() == dtype_of<T>();
  const auto finish = [&](int64_t i, double total) {
    if (divisor != 1) total /= divisor;
    if (same_dtype) {
      static_cast<T*>(totals)[i] = kernels::convert<T>(total);
    } else {
      static_cast<float*>(totals)[i] = static_cast<float>(total);
    }
  };
  if (shape.inner == 1) return sum_rows(out.device(), x, shape, finish);
  column_sums<T, 1>(
      out.device(), shape,
      [&](int64_t row, int64_t column, auto lanes) {
        return std::array{lanes.load(x + row * shape.inner + column)};
      },
      [&](int64_t i, const std::array<double, 1>& sums) { finish(i, sums[0]); });
}

void sum(const Tensor& out, const Tensor& x, ReducedShape shape, double divisor) {
  visit_dtype(x.dtype(), [&]<class T> {
    if constexpr (std::is_integral_v<T>) {
      sum_integers(out, x.data_ptr<T>(), shape);
    } else {
      sum_floats(out, x.data_ptr<T>(), shape, divisor);
    }
  });
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
RAMET_REGISTER_SIMD_KERNEL(sum);
}  // namespace ramet::cpu
#endif
