#pragma once

// What the ops of cross-entropy with class indices share.

#include <ramet/core/kernels/cross_entropy.h>
#include <ramet/core/op.h>
#include <ramet/core/ops/transformer.h>

namespace ramet {

void check_class_options(const Op& op, int64_t classes, const CrossEntropyOptions& options);
/// Checks that `target` has one label for each row of logits with these sizes and this dtype.
kernels::ClassTargets checked_targets(const Op& op, const Dims& logits, DType dtype, const Tensor& target,
                                      const CrossEntropyOptions& options);

/// Room for what `kernels::cross_entropy` finds.
struct ClassRows {
  ClassRows(const Tensor& labels, DType logits);

  /// Outside the graph.
  ClassScores totals() const;

  Tensor losses;
  Tensor details;
};

// For `logits` [..., classes] and `target` [...].

/// The loss of each target, flattened.
Tensor losses_of_classes(Op& op, const Tensor& logits, const Tensor& target,
                         const CrossEntropyOptions& options);
ClassScores scores_of_classes(Op& op, const Tensor& logits, const Tensor& target,
                              const CrossEntropyOptions& options);

}  // namespace ramet
