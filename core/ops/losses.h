#pragma once

// Losses are computed and returned in float32 (float64 for float64 inputs). A mean over nothing, or over no
// weight, is 0 with a zero gradient.

#include <ramet/core/tensor.h>

namespace ramet {

enum class Reduction : uint8_t { None, Mean, Sum };

struct CrossEntropyOptions {
  Tensor weight = {};  ///< One for each class.
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::Mean;
  double label_smoothing = 0;
};
/// `logits` is [C], [N, C] or [N, C, d...]. `target` holds class indices, with the sizes of `logits` less C,
/// or class probabilities, with the sizes of `logits`.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options = {});

/// A loss before its division: the mean is `sum / weight`. Parts of a batch combine by adding each of the
/// two.
struct LossTerms {
  Tensor sum;     ///< One differentiable value.
  Tensor weight;  ///< One value: the samples, the targets not ignored, or their summed class weights.
};
/// Ignores `options.reduction`.
LossTerms cross_entropy_terms(const Tensor& logits, const Tensor& target,
                              const CrossEntropyOptions& options = {});

struct NllLossOptions {
  Tensor weight = {};  ///< One for each class.
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::Mean;
};
/// As `cross_entropy` with class indices, but from log-probabilities.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const NllLossOptions& options = {});

// In these, `input` and `target` have the same sizes.

struct BceWithLogitsOptions {
  Tensor weight = {};      ///< Scales each element's loss; broadcast.
  Tensor pos_weight = {};  ///< Scales the positive term; broadcast.
  Reduction reduction = Reduction::Mean;
};
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BceWithLogitsOptions& options = {});
Tensor mse_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::Mean);
Tensor l1_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::Mean);
Tensor huber_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::Mean,
                  double delta = 1);
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::Mean,
                      double beta = 1);
/// `input` holds probabilities. A logarithm counts as at least -100.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::Mean);

/// `BatchMean` divides by the first dimension's size, which gives the divergence. `Mean` is over all
/// elements.
enum class KlReduction : uint8_t { None, Mean, Sum, BatchMean };

struct KlDivOptions {
  KlReduction reduction = KlReduction::Mean;
  bool log_target = false;
};
/// `input` holds log-probabilities, and `target` probabilities or, with `log_target`, their logarithms.
Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options = {});

}  // namespace ramet
