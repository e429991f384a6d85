#pragma once

// Ops that move elements. An index out of range is an error that gives the value and the range.

#include <ramet/core/tensor.h>

namespace ramet {

Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);

enum class PadMode : uint8_t { Constant, Reflect, Replicate, Circular };

struct PadOptions {
  PadMode mode = PadMode::Constant;
  Scalar value = 0;
};
/// `padding` holds (before, after) pairs, starting with the last dimension. A negative amount crops.
Tensor pad(const Tensor& x, const Dims& padding, const PadOptions& options = {});

/// For `dim` 0: out[i][j] = x[index[i][j]][j].
Tensor gather(const Tensor& x, int64_t dim, const Tensor& index);
/// For `dim` 0: out = x, then out[index[i][j]][j] += source[i][j].
Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);
/// For `dim` 0: out[i] = x[index[i]].
Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index);
/// For `dim` 0: out = x, then out[index[i]] += alpha * source[i].
Tensor index_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source, Scalar alpha = 1);
Tensor flip(const Tensor& x, const Dims& dims);

/// Zeroes what lies above (`tril`) or below (`triu`) a diagonal of the last two dimensions.
Tensor tril(const Tensor& x, int64_t diagonal = 0);
Tensor triu(const Tensor& x, int64_t diagonal = 0);
/// int64, with one more dimension of size `num_classes`.
Tensor one_hot(const Tensor& labels, int64_t num_classes);

struct EmbeddingOptions {
  /// This row gets no gradient.
  std::optional<int64_t> padding_idx = {};
  /// Gives `weight` a sparse gradient of the rows that were looked up.
  bool sparse = false;
};
/// The rows of `weight` [rows, features] at `ids`, as [ids' sizes..., features].
Tensor embedding(const Tensor& ids, const Tensor& weight, const EmbeddingOptions& options = {});

}  // namespace ramet
