#pragma once

// Ops that move elements. An index out of range is an error that gives the value and the range.

#include <ramet/core/tensor.h>

#include <variant>

namespace ramet::indexing {

// NOLINTBEGIN(readability-identifier-naming): these are LibTorch's names.
/// As an index, a new dimension of size 1. In a `Slice`, an open end.
inline constexpr std::nullopt_t None = std::nullopt;
/// All the dimensions that the other indices leave.
inline constexpr struct EllipsisIndex {
} Ellipsis;
// NOLINTEND(readability-identifier-naming)

/// Python's `start:stop:step`, with a positive step.
class Slice {
 public:
  explicit Slice(std::optional<int64_t> start = {}, std::optional<int64_t> stop = {},
                 std::optional<int64_t> step = {})
      : start_(start.value_or(0)),
        stop_(stop.value_or(std::numeric_limits<int64_t>::max())),
        step_(step.value_or(1)) {}

  int64_t start() const { return start_; }
  int64_t stop() const { return stop_; }
  int64_t step() const { return step_; }

 private:
  int64_t start_;
  int64_t stop_;
  int64_t step_;
};

/// One entry of `Tensor::index`. A tensor is a bool mask or holds indices; a negative one counts from the
/// end.
class TensorIndex {
 public:
  using Value = std::variant<std::nullopt_t, EllipsisIndex, bool, int64_t, Slice, Tensor>;

  TensorIndex(std::nullopt_t none) : value_(none) {}
  TensorIndex(EllipsisIndex ellipsis) : value_(ellipsis) {}
  /// Only "...".
  TensorIndex(const char* ellipsis);
  template <std::integral T>
  TensorIndex(T number)
      : value_(static_cast<std::conditional_t<std::is_same_v<T, bool>, bool, int64_t>>(number)) {}
  TensorIndex(Slice slice) : value_(slice) {}
  TensorIndex(Tensor tensor) : value_(std::move(tensor)) {}

  const Value& value() const { return value_; }

 private:
  Value value_;
};

}  // namespace ramet::indexing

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
/// For `dim` 0: out = x, then out[index[i][j]][j] = source[i][j]. Where an index repeats, the last value
/// stays.
Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Operand& source);
Tensor flip(const Tensor& x, const Dims& dims);
/// What is shifted past the end comes back at the start. Without `dims`, it rolls the flattened tensor.
Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims = {});

// Where the sizes of a result depend on values, the host waits for a GPU, and `meta` cannot tell them.

/// `repeats` is a count, or a tensor of one for each entry of `dim`. Without `dim`, `x` is flattened first.
Tensor repeat_interleave(const Tensor& x, const Operand& repeats, std::optional<int64_t> dim = {});
/// int64 [count, x.dim()]: the indices of the elements that are not zero, in row-major order.
Tensor nonzero(const Tensor& x);
/// The elements where `mask` is true, in one dimension. The two broadcast.
Tensor masked_select(const Tensor& x, const Tensor& mask);
/// `x`, with the first elements of `source` one after another where `mask` is true.
Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source);

/// From [..., C * factor * factor, H, W] to [..., C, H * factor, W * factor].
Tensor pixel_shuffle(const Tensor& x, int64_t factor);
Tensor pixel_unshuffle(const Tensor& x, int64_t factor);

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
