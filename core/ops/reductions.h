#pragma once

// An empty `dims` reduces over all dimensions. Sums accumulate in at least float32, in an order that depends
// on the shape alone.

#include <ramet/core/tensor.h>

namespace ramet {

/// Integers and bools give int64.
Tensor sum(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor mean(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor prod(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
/// Equal extremes share the gradient.
Tensor amax(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor amin(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor all(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor any(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor logsumexp(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
/// The Euclidean norm.
Tensor vector_norm(const Tensor& x, const Dims& dims = {}, bool keepdim = false);

struct VarianceOptions {
  /// Subtracted from the count: 1 gives the unbiased estimate, 0 the mean squared deviation.
  int64_t correction = 1;
  bool keepdim = false;
};
Tensor var(const Tensor& x, const Dims& dims = {}, const VarianceOptions& options = {});
/// PyTorch's `std`, a name that C++ has taken.
Tensor stddev(const Tensor& x, const Dims& dims = {}, const VarianceOptions& options = {});

struct ValuesAndIndices {
  Tensor values;
  Tensor indices;
};

// Among equal extremes the first wins, and NaN beats every number.
Tensor max(const Tensor& x);
Tensor min(const Tensor& x);
ValuesAndIndices max(const Tensor& x, int64_t dim, bool keepdim = false);
ValuesAndIndices min(const Tensor& x, int64_t dim, bool keepdim = false);
/// Without `dim`, the index into the flattened tensor.
Tensor argmax(const Tensor& x, std::optional<int64_t> dim = {}, bool keepdim = false);
Tensor argmin(const Tensor& x, std::optional<int64_t> dim = {}, bool keepdim = false);

/// A row of nothing but -infinity, as a fully masked one is, gives zeros.
Tensor softmax(const Tensor& x, int64_t dim);
Tensor log_softmax(const Tensor& x, int64_t dim);

}  // namespace ramet
