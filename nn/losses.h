#pragma once

// The losses of <ramet/core/ops/losses.h> as modules. Their weights are buffers, so they follow `to` and
// `clone`.

#include <ramet/core/ops/losses.h>
#include <ramet/nn/module.h>

namespace ramet::nn {

class CrossEntropyLoss : public Cloneable<CrossEntropyLoss> {
 public:
  explicit CrossEntropyLoss(const CrossEntropyOptions& options = {});

  Tensor forward(const Tensor& logits, const Tensor& target) const {
    return cross_entropy(logits, target, options());
  }
  void fields(Visitor& v) override { v("weight", weight); }

  CrossEntropyOptions options() const { return {weight, ignore_index_, reduction_, label_smoothing_}; }

  Buffer weight;

 private:
  int64_t ignore_index_;
  Reduction reduction_;
  double label_smoothing_;
};

class NLLLoss : public Cloneable<NLLLoss> {
 public:
  explicit NLLLoss(const NllLossOptions& options = {});

  Tensor forward(const Tensor& log_probabilities, const Tensor& target) const {
    return nll_loss(log_probabilities, target, {weight, ignore_index_, reduction_});
  }
  void fields(Visitor& v) override { v("weight", weight); }

  Buffer weight;

 private:
  int64_t ignore_index_;
  Reduction reduction_;
};

class KLDivLoss : public Cloneable<KLDivLoss> {
 public:
  explicit KLDivLoss(const KlDivOptions& options = {}) : options_(options) {}

  Tensor forward(const Tensor& input, const Tensor& target) const { return kl_div(input, target, options_); }

 private:
  KlDivOptions options_;
};

class BCELoss : public Cloneable<BCELoss> {
 public:
  explicit BCELoss(Reduction reduction = Reduction::Mean) : reduction_(reduction) {}

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return binary_cross_entropy(input, target, reduction_);
  }

 private:
  Reduction reduction_;
};

class BCEWithLogitsLoss : public Cloneable<BCEWithLogitsLoss> {
 public:
  explicit BCEWithLogitsLoss(const BceWithLogitsOptions& options = {});

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return binary_cross_entropy_with_logits(input, target, {weight, pos_weight, reduction_});
  }
  void fields(Visitor& v) override;

  Buffer weight;
  Buffer pos_weight;

 private:
  Reduction reduction_;
};

class MSELoss : public Cloneable<MSELoss> {
 public:
  explicit MSELoss(Reduction reduction = Reduction::Mean) : reduction_(reduction) {}

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return mse_loss(input, target, reduction_);
  }

 private:
  Reduction reduction_;
};

class L1Loss : public Cloneable<L1Loss> {
 public:
  explicit L1Loss(Reduction reduction = Reduction::Mean) : reduction_(reduction) {}

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return l1_loss(input, target, reduction_);
  }

 private:
  Reduction reduction_;
};

class HuberLoss : public Cloneable<HuberLoss> {
 public:
  explicit HuberLoss(Reduction reduction = Reduction::Mean, double delta = 1)
      : reduction_(reduction), delta_(delta) {}

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return huber_loss(input, target, reduction_, delta_);
  }

 private:
  Reduction reduction_;
  double delta_;
};

class SmoothL1Loss : public Cloneable<SmoothL1Loss> {
 public:
  explicit SmoothL1Loss(Reduction reduction = Reduction::Mean, double beta = 1)
      : reduction_(reduction), beta_(beta) {}

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return smooth_l1_loss(input, target, reduction_, beta_);
  }

 private:
  Reduction reduction_;
  double beta_;
};

}  // namespace ramet::nn
