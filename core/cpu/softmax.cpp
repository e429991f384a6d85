// Softmax and cross-entropy, one row at a time.

#include <ramet/core/kernels/reductions.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/softmax.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/simd_math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kExpCost = 8;

/// Subtracting the largest value first keeps the exponentials in range.
struct RowNormalizer {
  double shift;
  double total;  // Of exp(x - shift).
};

template <class T>
RowNormalizer normalizer_of(const T* row, int64_t size) {
  using V = PackOf<T>;
  const V lowest(-kInfinity);
  V top = lowest;
  for_each_pack<T>(size, [&](int64_t i, auto lanes) {
    const V x = lanes.fill_rest(lanes.load(row + i), lowest);
    top = select(x > top, x, top);
  });
  const double largest = max_lanes(top);
  const double shift = largest == -kInfinity ? 0 : largest;
  const V shifts(shift);
  return {shift, sum_over<T>(size, [&](int64_t i, auto lanes) { return exp(lanes.load(row + i) - shifts); })};
}

/// Calls `body(offset, size)` for each row of `x`.
template <class Body>
void for_each_row(const Tensor& x, const Body& body) {
  if (x.numel() == 0) return;
  const int64_t size = x.size(-1);
  parallel_for_each(x.device(), x.numel() / size, size * kExpCost,
                    [&](int64_t row) { body(row * size, size); });
}

void softmax(const Tensor& y, const Tensor& x, bool log) {
  visit_floating(x.dtype(), [&]<class T> {
    using V = PackOf<T>;
    const T* in = x.data_ptr<T>();
    T* out = y.data_ptr<T>();
    for_each_row(x, [&](int64_t offset, int64_t size) {
      const RowNormalizer row = normalizer_of(in + offset, size);
      const double total = row.total == 0 ? 1 : row.total;  // A fully masked row.
      const V shift(row.shift);
      const V correction(log ? std::log(total) : 1 / total);
      for_each_pack<T>(size, [&](int64_t i, auto lanes) {
        const V shifted = lanes.load(in + offset + i) - shift;
        lanes.store(out + offset + i, log ? shifted - correction : exp(shifted) * correction);
      });
    });
  });
}

void softmax_backward(const Tensor& grad_x, const Tensor& grad_y, const Tensor& y, bool log) {
  visit_floating(y.dtype(), [&]<class T> {
    using V = PackOf<T>;
    T* out = grad_x.data_ptr<T>();
    const T* grads = grad_y.data_ptr<T>();
    const T* results = y.data_ptr<T>();
    for_each_row(y, [&](int64_t offset, int64_t size) {
      const V total(sum_over<T>(size, [&](int64_t i, auto lanes) {
        const V grad = lanes.load(grads + offset + i);
        return log ? grad : grad * lanes.load(results + offset + i);
      }));
      for_each_pack<T>(size, [&](int64_t i, auto lanes) {
        const V grad = lanes.load(grads + offset + i);
        const V result = lanes.load(results + offset + i);
        lanes.store(out + offset + i, log ? grad - exp(result) * total : result * (grad - total));
      });
    });
  });
}

/// A row's loss is the sum over classes of share(class) * -log p(class). The target's share comes on top of
/// the even one that label smoothing gives every class.
template <class T>
struct TargetShares {
  using V = PackOf<T>;

  explicit TargetShares(const kernels::CrossEntropyInputs& inputs)
      : weights(inputs.class_weights.defined() ? inputs.class_weights.data_ptr<ComputeType<T>>() : nullptr),
        smoothing(inputs.label_smoothing),
        classes(inputs.logits.size(1)) {
    if (smoothing > 0)
      even_total = sum_over<T>(classes, [&](int64_t i, auto lanes) { return even(i, lanes); });
  }

  double weight(int64_t target) const { return weights != nullptr ? weights[target] : 1; }
  double extra(int64_t target) const { return (1 - smoothing) * weight(target); }
  template <class Lanes>
  V even(int64_t i, Lanes lanes) const {
    const V share(smoothing / static_cast<double>(classes));
    return weights != nullptr ? share * lanes.load(weights + i) : share;
  }

  const ComputeType<T>* weights;
  double smoothing;
  int64_t classes;
  double even_total = 0;
};

void cross_entropy(const Tensor& losses, const Tensor& weights, const Tensor& normalizers,
                   const kernels::CrossEntropyInputs& inputs) {
  visit_floating(inputs.logits.dtype(), [&]<class T> {
    using Real = ComputeType<T>;
    const TargetShares<T> shares(inputs);
    const T* logits = inputs.logits.data_ptr<T>();
    const int64_t* targets = inputs.targets.data_ptr<int64_t>();
    Real* row_losses = losses.data_ptr<Real>();
    Real* row_weights = weights.data_ptr<Real>();
    Real* saved = normalizers.data_ptr<Real>();
    for_each_row(inputs.logits, [&](int64_t offset, int64_t classes) {
      const int64_t row = offset / classes;
      const int64_t target = targets[row];
      row_losses[row] = row_weights[row] = 0;
      if (target == inputs.ignore_index) return;

      const T* x = logits + offset;
      const RowNormalizer normalizer = normalizer_of(x, classes);
      const double log_total = std::log(normalizer.total);
      double loss = shares.extra(target) * (normalizer.shift - static_cast<Real>(x[target]) + log_total);
      if (shares.smoothing > 0) {
        const PackOf<T> shift(normalizer.shift);
        loss += shares.even_total * log_total + sum_over<T>(classes, [&](int64_t i, auto lanes) {
                  return shares.even(i, lanes) * (shift - lanes.load(x + i));
                });
      }
      row_losses[row] = static_cast<Real>(loss);
      row_weights[row] = static_cast<Real>(shares.weight(target));
      saved[2 * row] = static_cast<Real>(normalizer.shift);
      saved[2 * row + 1] = static_cast<Real>(log_total);
    });
  });
}

void cross_entropy_backward(const Tensor& grad_logits, const Tensor& grad_losses, const Tensor& normalizers,
                            const kernels::CrossEntropyInputs& inputs) {
  visit_floating(inputs.logits.dtype(), [&]<class T> {
    using Real = ComputeType<T>;
    using V = PackOf<T>;
    const TargetShares<T> shares(inputs);
    const T* logits = inputs.logits.data_ptr<T>();
    const int64_t* targets = inputs.targets.data_ptr<int64_t>();
    const Real* saved = normalizers.data_ptr<Real>();
    const Real* grads = grad_losses.data_ptr<Real>();
    const int64_t grad_stride = grad_losses.stride(0);
    T* out = grad_logits.data_ptr<T>();
    for_each_row(inputs.logits, [&](int64_t offset, int64_t classes) {
      const int64_t row = offset / classes;
      const int64_t target = targets[row];
      if (target == inputs.ignore_index) {
        std::fill_n(out + offset, classes, T(0));
        return;
      }
      const V grad(grads[row * grad_stride]);
      const V shift(saved[2 * row]);
      const V log_total(saved[2 * row + 1]);
      const V all_shares(shares.extra(target) + shares.even_total);
      const auto write = [&](int64_t i, auto lanes, V extra) {
        const V probability = exp(lanes.load(logits + offset + i) - shift - log_total);
        lanes.store(out + offset + i, grad * (all_shares * probability - shares.even(i, lanes) - extra));
      };
      for_each_pack<T>(classes, [&](int64_t i, auto lanes) { write(i, lanes, V(0)); });
      for_each_pack<T>(1, [&](int64_t, auto lanes) { write(target, lanes, V(shares.extra(target))); });
    });
  });
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
RAMET_REGISTER_SIMD_KERNEL(softmax);
RAMET_REGISTER_SIMD_KERNEL(softmax_backward);
RAMET_REGISTER_SIMD_KERNEL(cross_entropy);
RAMET_REGISTER_SIMD_KERNEL(cross_entropy_backward);
}  // namespace ramet::cpu
#endif
