#include <ramet/core/cpu/runtime/parallel.h>
#include <ramet/core/kernels/ordering.h>
#include <ramet/core/visit_dtype.h>

namespace ramet::cpu {
namespace {

/// Goes down up to `kWidth` neighbouring lines at once. `next(total, at)` takes in one element.
template <int64_t kWidth, class T, class Total, class Next>
void scan_lines(const Tensor& out, kernels::ReducedShape shape, bool reverse, Total start, const Next& next) {
  T* results = out.data_ptr<T>();
  const int64_t bands = ceil_div(shape.inner, kWidth);
  const int64_t cost = 2 * shape.extent * std::min(kWidth, shape.inner);
  parallel_for_each(out.device(), shape.outer * bands, cost, [&](int64_t band) {
    const int64_t column = band % bands * kWidth;
    const int64_t width = kWidth == 1 ? 1 : std::min(kWidth, shape.inner - column);
    const int64_t step = reverse ? -shape.inner : shape.inner;
    int64_t at = (band / bands * shape.extent + (reverse ? shape.extent - 1 : 0)) * shape.inner + column;
    std::array<Total, kWidth> totals;
    std::fill_n(totals.begin(), width, start);
    for (int64_t i = 0; i < shape.extent; ++i, at += step) {
      for (int64_t j = 0; j < width; ++j) {
        totals[j] = next(totals[j], at + j);
        results[at + j] = static_cast<T>(totals[j]);
      }
    }
  });
}

void scan(const Tensor& out, const Tensor& factors, const Tensor& terms, kernels::ReducedShape shape,
          bool reverse) {
  constexpr int64_t kBand = 256;
  visit_compute(out.dtype(), [&]<class T> {
    // Unsigned integers wrap around where signed ones would be undefined.
    using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
    const T* factor = factors.defined() ? factors.data_ptr<T>() : nullptr;
    const T* term = terms.defined() ? terms.data_ptr<T>() : nullptr;
    const auto run = [&](Total start, const auto& next) {
      if (shape.inner == 1) return scan_lines<1, T>(out, shape, reverse, start, next);
      scan_lines<kBand, T>(out, shape, reverse, start, next);
    };
    if (!factors.defined()) return run(0, [term](Total total, int64_t at) { return total + term[at]; });
    if (!terms.defined()) return run(1, [factor](Total total, int64_t at) { return total * factor[at]; });
    if constexpr (std::is_floating_point_v<T>) {
      run(0, [=](Total total, int64_t at) { return (factor[at] == 0 ? 0 : total * factor[at]) + term[at]; });
    }
  });
}

RAMET_REGISTER_KERNEL(scan, CPU, scan);

}  // namespace
}  // namespace ramet::cpu
