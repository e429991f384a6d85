// Each row is read from memory once; the later passes over it find it in the first cache.

#include <ramet/core/cpu/matmul/prefetch.h>
#include <ramet/core/kernels/layer_norm.h>
#include <ramet/core/ops/factories.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/layer_norm.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/row_sums-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

using kernels::RowNorm;

constexpr int64_t kElementCost = 2;

template <class T>
T* data_or_null(const Tensor& tensor) {
  return tensor.defined() ? tensor.data_ptr<T>() : nullptr;
}

/// Unless `data` is null, the row lies past `end`, or it is long enough for the processor to fetch ahead.
template <class T>
HWY_INLINE void prefetch_row(const T* data, int64_t row, int64_t end, int64_t columns) {
  if (data != nullptr && row < end && columns <= 1024) prefetch(data + row * columns, columns * sizeof(T));
}

template <class T, class Narrow>
struct Forward {
  using Real = ComputeType<T>;
  using V = PackOf<T>;

  Narrow* y;
  T* sum;
  const T* x;
  const Narrow* branch;
  const Real* weight;
  const Real* bias;
  Real* statistics;
  int64_t columns;
  Real eps;
  bool centered;

  /// A row's statistics are a long chain of dependent steps. Taking each step for several rows in turn lets
  /// the processor overlap the chains.
  HWY_FLATTEN static void run(const Forward self, int64_t begin, int64_t end) {
    const int64_t step = std::clamp<int64_t>(2048 / self.columns, 1, 8);
    for (int64_t first = begin; first < end; first += step) {
      const int64_t last = std::min(first + step, end);
      if (self.branch != nullptr) self.add(first * self.columns, (last - first) * self.columns);
      // These steps leave memory idle, so each asks for a part of the next rows.
      const auto ahead = [&](const auto* data, int64_t row) {
        prefetch_row(data, row + step, end, self.columns);
      };
      for (int64_t row = first; row < last; ++row) {
        ahead(self.x, row);
        self.find_mean(row);
      }
      for (int64_t row = first; row < last; ++row) {
        ahead(self.branch, row);
        ahead(self.sum, row);
        self.find_inverse_std(row);
      }
      for (int64_t row = first; row < last; ++row) {
        ahead(self.y, row);
        self.normalize(row);
      }
    }
  }

  const T* input(int64_t row) const { return (branch != nullptr ? sum : x) + row * columns; }

  void add(int64_t offset, int64_t count) const {
    for_each_pack<T>(count, [&](int64_t i, auto lanes) {
      lanes.store(sum + offset + i, lanes.load(x + offset + i) + lanes.load(branch + offset + i));
    });
  }

  void find_mean(int64_t row) const {
    const auto value = [in = input(row)](int64_t c, auto lanes) { return std::array{lanes.load(in + c)}; };
    statistics[2 * row] = centered ? row_sums<T, 1>(columns, value)[0] / static_cast<Real>(columns) : 0;
  }

  void find_inverse_std(int64_t row) const {
    const V mean(statistics[2 * row]);
    const auto [squares] = row_sums<T, 1>(columns, [mean, in = input(row)](int64_t c, auto lanes) {
      const V deviation = lanes.load(in + c) - mean;
      return std::array{deviation * deviation};
    });
    statistics[2 * row + 1] = 1 / std::sqrt(squares / static_cast<Real>(columns) + eps);
  }

  void normalize(int64_t row) const {
    const V mean(statistics[2 * row]);
    const V inverse_std(statistics[2 * row + 1]);
    for_each_pack<T>(columns, [&, in = input(row), out = y + row * columns](int64_t c, auto lanes) {
      const V shift = bias != nullptr ? lanes.load(bias + c) : V(0);
      lanes.store(out + c, (lanes.load(in + c) - mean) * inverse_std * lanes.load(weight + c) + shift);
    });
  }
};

void layer_norm(const Tensor& y, const Tensor& sum, const Tensor& x, const Tensor& branch, const Tensor& bias,
                const RowNorm& norm, double eps) {
  kernels::visit_row_norm(x, y, [&]<class T, class Narrow> {
    using Real = ComputeType<T>;
    const Forward<T, Narrow> forward{y.data_ptr<Narrow>(),
                                     data_or_null<T>(sum),
                                     x.data_ptr<T>(),
                                     data_or_null<Narrow>(branch),
                                     norm.weight.data_ptr<Real>(),
                                     data_or_null<Real>(bias),
                                     norm.statistics.data_ptr<Real>(),
                                     norm.columns(),
                                     static_cast<Real>(eps),
                                     norm.centered};
    parallel_for(x.device(), norm.rows(), kElementCost * norm.columns(),
                 [&](int64_t begin, int64_t end) { Forward<T, Narrow>::run(forward, begin, end); });
  });
}

template <class T, class Narrow>
struct Backward {
  using Real = ComputeType<T>;
  using V = PackOf<T>;

  T* grad_x;
  Narrow* grad_branch;
  const Narrow* grad_y;
  const T* grad_sum;
  const T* sum;
  const Real* weight;
  const Real* statistics;
  int64_t rows;
  int64_t columns;
  bool centered;

  /// `partials` is null, or gets these rows' share of the weight's gradient and then of the bias's.
  HWY_FLATTEN static void run(const Backward self, int64_t begin, int64_t end, Real* partials) {
    if (partials != nullptr) std::fill_n(partials, 2 * self.columns, Real(0));
    for (int64_t row = begin; row < end; ++row) {
      prefetch_row(self.sum, row + 4, self.rows, self.columns);
      prefetch_row(self.grad_y, row + 4, self.rows, self.columns);
      prefetch_row(self.grad_x, row + 4, self.rows, self.columns);
      self.run_row(row, partials);
    }
  }

  void run_row(int64_t row, Real* partials) const {
    const int64_t offset = row * columns;
    const V mean(statistics[2 * row]);
    const V inverse_std(statistics[2 * row + 1]);
    const auto normalized = [&](int64_t c, auto lanes) {
      return (lanes.load(sum + offset + c) - mean) * inverse_std;
    };
    const auto totals = row_sums<T, 2>(columns, [&](int64_t c, auto lanes) {
      const V scaled = lanes.load(grad_y + offset + c) * lanes.load(weight + c);
      return std::array{scaled, scaled * normalized(c, lanes)};
    });
    const V through_mean(centered ? totals[0] / static_cast<Real>(columns) : 0);
    const V through_variance(totals[1] / static_cast<Real>(columns));
    for_each_pack<T>(columns, [&](int64_t c, auto lanes) {
      const V grad = lanes.load(grad_y + offset + c);
      const V value = normalized(c, lanes);
      const V direct = grad_sum != nullptr ? lanes.load(grad_sum + offset + c) : V(0);
      const V total =
          (grad * lanes.load(weight + c) - through_mean - value * through_variance) * inverse_std + direct;
      lanes.store(grad_x + offset + c, total);
      if (!std::is_same_v<T, Narrow> && grad_branch != nullptr) lanes.store(grad_branch + offset + c, total);
      if (partials == nullptr) return;
      lanes.store(partials + c, grad * value + lanes.load(partials + c));
      lanes.store(partials + columns + c, grad + lanes.load(partials + columns + c));
    });
  }
};

/// `partials` has `chunks` rows that lie `stride` apart.
template <class Real>
void add_up(const Tensor& total, const Real* partials, int64_t chunks, int64_t stride) {
  for_each_pack<Real>(total.numel(), [&, out = total.data_ptr<Real>()](int64_t c, auto lanes) {
    PackOf<Real> sum(0);
    for (int64_t chunk = 0; chunk < chunks; ++chunk) sum += lanes.load(partials + chunk * stride + c);
    lanes.store(out + c, sum);
  });
}

void layer_norm_backward(const Tensor& grad_y, const Tensor& grad_sum, const Tensor& sum, const RowNorm& norm,
                         const kernels::RowNormGradients& grads) {
  const int64_t rows = norm.rows();
  const int64_t columns = norm.columns();
  const bool has_parameters = grads.weight.defined();
  // Enough chunks for many threads, and each short enough for float32.
  const int64_t chunk_rows = has_parameters ? std::clamp<int64_t>(ceil_div(rows, 32), 16, 1024) : 1;
  const int64_t chunks = ceil_div(rows, chunk_rows);
  const Tensor scratch = has_parameters ? empty({chunks, 2 * columns}, norm.weight.options()) : Tensor();
  kernels::visit_row_norm(sum, grad_y, [&]<class T, class Narrow> {
    using Real = ComputeType<T>;
    const Backward<T, Narrow> backward{grads.x.data_ptr<T>(),
                                       data_or_null<Narrow>(grads.branch),
                                       grad_y.data_ptr<Narrow>(),
                                       data_or_null<T>(grad_sum),
                                       sum.data_ptr<T>(),
                                       norm.weight.data_ptr<Real>(),
                                       norm.statistics.data_ptr<Real>(),
                                       rows,
                                       columns,
                                       norm.centered};
    Real* partials = data_or_null<Real>(scratch);
    parallel_for_each(sum.device(), chunks, kElementCost * chunk_rows * columns, [&](int64_t chunk) {
      Backward<T, Narrow>::run(backward, chunk * chunk_rows, std::min(rows, (chunk + 1) * chunk_rows),
                               has_parameters ? partials + chunk * 2 * columns : nullptr);
    });
    if (!has_parameters) return;
    add_up(grads.weight, partials, chunks, 2 * columns);
    add_up(grads.bias, partials + columns, chunks, 2 * columns);
  });
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
RAMET_REGISTER_SIMD_KERNEL(layer_norm);
RAMET_REGISTER_SIMD_KERNEL(layer_norm_backward);
}  // namespace ramet::cpu
#endif
