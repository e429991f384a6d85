#pragma once

#include <ramet/core/compressed.h>
#include <ramet/core/ops/transformer.h>

namespace ramet {

/// `linear_class_scores` whose logits also get `term.left` [..., rank] times `term.right` [rank, classes],
/// unless those are undefined.
ClassScores adapted_class_scores(const Tensor& x, const Tensor& weight, const Tensor& bias, LowRank term,
                                 const Tensor& target, const CrossEntropyOptions& options,
                                 std::optional<int64_t> chunk_rows = {});

}  // namespace ramet
