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

// These are stable: equal values keep their order. NaN counts as the largest value.
ValuesAndIndices sort(const Tensor& x, int64_t dim = -1, bool descending = false);
Tensor argsort(const Tensor& x, int64_t dim = -1, bool descending = false);
/// The result is sorted even where `sorted` does not ask for it.
ValuesAndIndices topk(const Tensor& x, int64_t k, int64_t dim = -1, bool largest = true, bool sorted = true);

// Integers and bools give int64.
Tensor cumsum(const Tensor& x, int64_t dim);
Tensor cumprod(const Tensor& x, int64_t dim);
/// Each element less the one before it, `n` times over.
Tensor diff(const Tensor& x, int64_t n = 1, int64_t dim = -1);

struct NormalizeOptions {
  double p = 2;
  int64_t dim = 1;
  double eps = 1e-12;  ///< The least norm to divide by.
};
Tensor normalize(const Tensor& x, const NormalizeOptions& options = {});
/// `a` and `b` broadcast. A norm counts as at least `eps`.
Tensor cosine_similarity(const Tensor& a, const Tensor& b, int64_t dim = 1, double eps = 1e-8);

/// A row of nothing but -infinity, as a fully masked one is, gives zeros.
Tensor softmax(const Tensor& x, int64_t dim);
Tensor log_softmax(const Tensor& x, int64_t dim);

}  // namespace ramet
