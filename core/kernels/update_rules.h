#pragma once

// The optimizers' formulas for one element, generic over the value type `V`: float, double or a SIMD pack.
// A rule is built for one tensor, from its group's settings and its own step count, which starts at 1.

#include <ramet/core/kernels/math.h>

#include <cstddef>

namespace ramet::functors {

/// The most tensors of state that a rule keeps for a parameter.
inline constexpr size_t kUpdateSlots = 3;

/// An element's state. A slot that the settings do not use is never read.
template <class V>
struct UpdateState {
  V first;
  V second;
  V third;
};

/// L2 regularisation. Without it the parameter is not read, so an infinite one cannot spoil the state.
template <class V>
struct CoupledDecay {
  V rate;
  bool active;

  RAMET_INLINE explicit CoupledDecay(double weight_decay) : rate(weight_decay), active(weight_decay != 0) {}
  RAMET_INLINE V added_to(const V& gradient, const V& parameter) const {
    return active ? gradient + rate * parameter : gradient;
  }
};

struct SgdSettings {
  double lr;
  double momentum;
  double dampening;
  double weight_decay;
  bool nesterov;
};

template <class V>
class SgdRule {
 public:
  RAMET_INLINE SgdRule(const SgdSettings& settings, int64_t step, bool /*sparse*/)
      : lr_(settings.lr),
        momentum_(settings.momentum),
        intake_(step == 1 ? 1 : 1 - settings.dampening),
        decay_(settings.weight_decay),
        has_momentum_(settings.momentum != 0),
        nesterov_(settings.nesterov) {}

  RAMET_INLINE void operator()(V& parameter, const V& gradient, UpdateState<V>& state) const {
    V direction = decay_.added_to(gradient, parameter);
    if (has_momentum_) {
      V& velocity = state.first;
      velocity = momentum_ * velocity + intake_ * direction;
      direction = nesterov_ ? direction + momentum_ * velocity : velocity;
    }
    parameter = parameter - lr_ * direction;
  }

 private:
  V lr_, momentum_, intake_;
  CoupledDecay<V> decay_;
  bool has_momentum_, nesterov_;
};

struct AdamSettings {
  double lr;
  double beta1;
  double beta2;
  double eps;
  double weight_decay;
  bool decoupled;
  bool amsgrad;
};

/// Both bias corrections are folded into the step size and `eps`, which leaves one division for each element.
/// PyTorch's sparse form differs only in that it leaves `eps` uncorrected.
template <class V>
class AdamRule {
 public:
  RAMET_INLINE AdamRule(const AdamSettings& settings, int64_t step, bool sparse)
      : intake1_(1 - settings.beta1),
        beta2_(settings.beta2),
        intake2_(1 - settings.beta2),
        step_size_(settings.lr * sqrt(correction(settings.beta2, step)) / correction(settings.beta1, step)),
        eps_(sparse ? settings.eps : settings.eps * sqrt(correction(settings.beta2, step))),
        kept_(settings.decoupled ? 1 - settings.lr * settings.weight_decay : 1),
        decay_(settings.decoupled ? 0 : settings.weight_decay),
        amsgrad_(settings.amsgrad) {}

  RAMET_INLINE void operator()(V& parameter, const V& gradient, UpdateState<V>& state) const {
    auto& [mean, square, largest_square] = state;
    const V g = decay_.added_to(gradient, parameter);
    mean = mean + intake1_ * (g - mean);
    square = beta2_ * square + intake2_ * g * g;
    V scale = square;  // Not a choice between references, which would keep the state out of registers.
    if (amsgrad_) scale = largest_square = larger(largest_square, square);
    parameter = kept_ * parameter - step_size_ * mean / (sqrt(scale) + eps_);
  }

 private:
  static RAMET_INLINE double correction(double beta, int64_t step) {
    return 1 - pow(beta, static_cast<double>(step));
  }

  V intake1_, beta2_, intake2_, step_size_, eps_, kept_;
  CoupledDecay<V> decay_;
  bool amsgrad_;
};

struct RmspropSettings {
  double lr;
  double alpha;
  double eps;
  double weight_decay;
  double momentum;
  bool centered;
};

template <class V>
class RmspropRule {
 public:
  RAMET_INLINE RmspropRule(const RmspropSettings& settings, int64_t /*step*/, bool /*sparse*/)
      : lr_(settings.lr),
        alpha_(settings.alpha),
        intake_(1 - settings.alpha),
        eps_(settings.eps),
        momentum_(settings.momentum),
        decay_(settings.weight_decay),
        has_momentum_(settings.momentum != 0),
        centered_(settings.centered) {}

  RAMET_INLINE void operator()(V& parameter, const V& gradient, UpdateState<V>& state) const {
    auto& [square, velocity, mean] = state;
    const V g = decay_.added_to(gradient, parameter);
    square = alpha_ * square + intake_ * g * g;
    V variance = square;
    if (centered_) {
      mean = mean + intake_ * (g - mean);
      variance = larger(square - mean * mean, V(0));  // A steady gradient can round it below zero.
    }
    V direction = g / (sqrt(variance) + eps_);
    if (has_momentum_) direction = velocity = momentum_ * velocity + direction;
    parameter = parameter - lr_ * direction;
  }

 private:
  V lr_, alpha_, intake_, eps_, momentum_;
  CoupledDecay<V> decay_;
  bool has_momentum_, centered_;
};

struct AdagradSettings {
  double lr;
  double lr_decay;
  double eps;
  double weight_decay;
};

template <class V>
class AdagradRule {
 public:
  RAMET_INLINE AdagradRule(const AdagradSettings& settings, int64_t step, bool /*sparse*/)
      : lr_(settings.lr / (1 + static_cast<double>(step - 1) * settings.lr_decay)),
        eps_(settings.eps),
        decay_(settings.weight_decay) {}

  RAMET_INLINE void operator()(V& parameter, const V& gradient, UpdateState<V>& state) const {
    V& squares = state.first;
    const V g = decay_.added_to(gradient, parameter);
    squares = squares + g * g;
    parameter = parameter - lr_ * g / (sqrt(squares) + eps_);
  }

 private:
  V lr_, eps_;
  CoupledDecay<V> decay_;
};

}  // namespace ramet::functors
