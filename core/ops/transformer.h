#pragma once

// Chains of ops that transformers are made of, each run as one. They give what the chain gives, up to
// rounding, with fewer passes over memory. An `OpObserver` sees the chain.

#include <ramet/core/ops/attention.h>
#include <ramet/core/ops/elementwise.h>
#include <ramet/core/ops/losses.h>

namespace ramet {

struct NormalizedSum {
  Tensor sum;
  /// Meant for a matrix product, so under an `AutocastGuard` it may be rounded to bfloat16 already.
  Tensor normalized;
};

/// `x + branch`, and `layer_norm` of that. `branch` may be undefined.
NormalizedSum add_layer_norm(const Tensor& x, const Tensor& branch, const Dims& normalized_shape,
                             const Tensor& weight = {}, const Tensor& bias = {}, double eps = 1e-5);
/// The same with `rms_norm`.
NormalizedSum add_rms_norm(const Tensor& x, const Tensor& branch, const Dims& normalized_shape,
                           const Tensor& weight = {}, std::optional<double> eps = {});

/// `scaled_dot_product_attention` of `packed` [batch, time, 3 * heads * dim], whose thirds are the queries,
/// the keys and the values. The result is [batch, time, heads * dim].
Tensor packed_attention(const Tensor& packed, int64_t heads, const AttentionOptions& options = {});

/// Four single values. Those of the parts of a batch add up.
struct ClassScores {
  Tensor loss_sum;     ///< Differentiable.
  Tensor loss_weight;  ///< What the mean divides it by.
  Tensor correct;      ///< int64: the targets that equal the `argmax` of their logits.
  Tensor counted;      ///< int64: the targets that are not ignored.
};

/// `cross_entropy_terms` and the accuracy, for `logits` [..., classes] and class indices `target` [...].
ClassScores class_scores(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options = {});

/// `class_scores(linear(x, weight, bias), target, options)`, holding the logits of only `chunk_rows` targets
/// at a time. By default that is as many as keep the device busy.
ClassScores linear_class_scores(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                const Tensor& target, const CrossEntropyOptions& options = {},
                                std::optional<int64_t> chunk_rows = {});

}  // namespace ramet

// Many programs have functions of these names, which must stay unambiguous under `using namespace ramet`.
namespace ramet::detail {

/// `silu(gate) * value`. An op that needs the result in its backward computes it again, instead of keeping
/// it.
Tensor swiglu(const Tensor& gate, const Tensor& value);
/// The same with `gelu`.
Tensor geglu(const Tensor& gate, const Tensor& value,
             GeluApproximation approximate = GeluApproximation::None);

}  // namespace ramet::detail
