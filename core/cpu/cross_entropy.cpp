// Cross-entropy, one row at a time, so that only the first pass over a row waits for memory.

#include <ramet/core/kernels/cross_entropy.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/cross_entropy.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/softmax_math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

using kernels::ClassTargets;
using kernels::RowDetails;

constexpr int64_t kLogitCost = 4;

template <class T>
class RowScorer {
 public:
  using Real = ComputeType<T>;
  using Details = RowDetails<Real>;

  explicit RowScorer(const ClassTargets& targets)
      : labels_(targets.labels.data_ptr<int64_t>()),
        weights_(targets.class_weights.defined() ? targets.class_weights.data_ptr<Real>() : nullptr),
        classes_(targets.classes),
        ignored_(targets.ignore_index),
        smoothing_(targets.label_smoothing) {
    if (smoothing_ > 0)
      even_total_ = sum_over<T>(classes_, [&](int64_t i, auto lanes) { return even_share(i, lanes); });
  }

  /// Returns the loss.
  double score(int64_t row, const T* x, Details& details) const {
    const int64_t label = labels_[row];
    details = {};
    if (label == ignored_) return 0;
    const double own = static_cast<Real>(x[label]);
    const double earlier = highest_of(x, label);
    const double rest = highest_of(x + label, classes_ - label);
    const auto [shift, total] = normalizer_of(x, classes_, std::max(earlier, rest));
    const double log_total = std::log(total);
    details = {static_cast<Real>(shift), static_cast<Real>(log_total), static_cast<Real>(weight(label)),
               own > earlier && own == rest ? Details::kRight : Details::kWrong};
    const double loss = extra_share(label) * (shift - own + log_total);
    if (smoothing_ == 0) return loss;
    return loss + even_total_ * log_total + sum_over<T>(classes_, [&, top = V(shift)](int64_t i, auto lanes) {
             return even_share(i, lanes) * (top - lanes.load(x + i));
           });
  }

  /// `out` may be `x`.
  HWY_FLATTEN void write_gradient(T* out, int64_t row, const T* x, const Details& details,
                                  double grad) const {
    const int64_t label = labels_[row];
    if (label == ignored_) return static_cast<void>(std::fill_n(out, classes_, T(0)));
    const RowScorer self = *this;  // Lets the members stay in registers across stores.
    const V shift(details.shift);
    const V log_total(details.log_total);
    const V grads(grad);
    const V all_shares(grad * (extra_share(label) + even_total_));
    const auto gradient = [&](const T* logits, int64_t i, auto lanes) {
      const V scaled = all_shares * quick_exp(lanes.load(logits) - shift - log_total);
      return self.smoothing_ > 0 ? scaled - grads * self.even_share(i, lanes) : scaled;
    };
    const T own = x[label];
    for_each_pack<T>(classes_,
                     [&](int64_t i, auto lanes) { lanes.store(out + i, gradient(x + i, i, lanes)); });
    for_each_pack<T>(1, [&](int64_t, auto lanes) {
      lanes.store(out + label, gradient(&own, label, lanes) - V(grad * extra_share(label)));
    });
  }

 private:
  using V = PackOf<T>;

  double weight(int64_t label) const { return weights_ != nullptr ? weights_[label] : 1; }
  double extra_share(int64_t label) const { return (1 - smoothing_) * weight(label); }
  template <class Lanes>
  V even_share(int64_t i, Lanes lanes) const {
    const V share(smoothing_ / static_cast<double>(classes_));
    return weights_ != nullptr ? share * lanes.load(weights_ + i) : share;
  }

  const int64_t* labels_;
  const Real* weights_;
  int64_t classes_;
  int64_t ignored_;
  double smoothing_;
  double even_total_ = 0;
};

void cross_entropy(const Tensor& losses, const Tensor& details, const Tensor& logits,
                   const ClassTargets& targets, kernels::Logits fate) {
  visit_floating(logits.dtype(), [&]<class T> {
    using Real = ComputeType<T>;
    const RowScorer<T> scorer(targets);
    const int64_t width = logits.size(1);
    T* all = logits.data_ptr<T>();
    Real* row_losses = losses.data_ptr<Real>();
    auto* kept = static_cast<RowDetails<Real>*>(details.data_ptr());
    parallel_for_each(logits.device(), logits.size(0), width * kLogitCost, [&](int64_t row) {
      T* x = all + row * width;
      row_losses[row] = static_cast<Real>(scorer.score(row, x, kept[row]));
      if (fate == kernels::Logits::ReplaceWithGradient) scorer.write_gradient(x, row, x, kept[row], 1);
    });
  });
}

void cross_entropy_backward(const Tensor& grad_logits, const Tensor& grad_losses, const Tensor& details,
                            const Tensor& logits, const ClassTargets& targets) {
  visit_floating(logits.dtype(), [&]<class T> {
    using Real = ComputeType<T>;
    const RowScorer<T> scorer(targets);
    const int64_t width = logits.size(1);
    const T* all = logits.data_ptr<T>();
    const auto* kept = static_cast<const RowDetails<Real>*>(details.data_ptr());
    const Real* grads = grad_losses.data_ptr<Real>();
    const int64_t grad_stride = grad_losses.stride(0);
    T* out = grad_logits.data_ptr<T>();
    parallel_for_each(logits.device(), logits.size(0), width * kLogitCost, [&](int64_t row) {
      scorer.write_gradient(out + row * width, row, all + row * width, kept[row], grads[row * grad_stride]);
    });
  });
}

template <class Real>
void add_up_scores(const Tensor& loss_sum, const Tensor& loss_weight, const Tensor& correct,
                   const Tensor& counted, const Tensor& losses, const Tensor& details) {
  using Details = RowDetails<Real>;
  const Real* row_losses = losses.data_ptr<Real>();
  const auto* rows = static_cast<const Details*>(details.data_ptr());
  double loss = 0;
  double weight = 0;
  int64_t right = 0;
  int64_t wrong = 0;
  for (int64_t row = 0, count = losses.numel(); row < count; ++row) {
    loss += row_losses[row];
    weight += rows[row].weight;
    right += static_cast<int64_t>(rows[row].outcome == Details::kRight);
    wrong += static_cast<int64_t>(rows[row].outcome == Details::kWrong);
  }
  *loss_sum.data_ptr<Real>() = static_cast<Real>(loss);
  *loss_weight.data_ptr<Real>() = static_cast<Real>(weight);
  *correct.data_ptr<int64_t>() = right;
  *counted.data_ptr<int64_t>() = right + wrong;
}

void cross_entropy_totals(const Tensor& loss_sum, const Tensor& loss_weight, const Tensor& correct,
                          const Tensor& counted, const Tensor& losses, const Tensor& details) {
  const auto add = losses.dtype() == kFloat64 ? add_up_scores<double> : add_up_scores<float>;
  add(loss_sum, loss_weight, correct, counted, losses, details);
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
RAMET_REGISTER_SIMD_KERNEL(cross_entropy);
RAMET_REGISTER_SIMD_KERNEL(cross_entropy_backward);
RAMET_REGISTER_SIMD_KERNEL(cross_entropy_totals);
}  // namespace ramet::cpu
#endif
