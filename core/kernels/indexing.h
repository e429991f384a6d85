#pragma once

#include <ramet/core/kernels/dispatch.h>

namespace ramet::kernels {

/// The values that an index may take, and the words for an error about one.
struct IndexRange {
  std::string_view op;
  std::string_view noun;  // "index", "target"
  int64_t size;
  std::optional<int64_t> ignored = {};
  /// The error's words where the indices are flags, each of which marks a bad element of something else.
  std::string_view complaint = {};
  /// If set, the indices are subscripts of this dimension, and a negative one counts from its end.
  std::optional<int64_t> dim = {};

  constexpr int64_t lowest() const { return dim ? -size : 0; }
};

[[noreturn]] void throw_out_of_range(const IndexRange& range, int64_t value, int64_t position);

/// `indices` is contiguous int64. Ops call this before any kernel that trusts them.
inline constinit Kernel<void(const Tensor& indices, const IndexRange& range)> check_indices{"check_indices"};

// `index` is int64, and has the sizes of the tensor that is not indexed. Any strides will do: an expanded
// `index` makes these `index_select` and `index_add`.

inline constinit Kernel<void(const Tensor& out, const Tensor& x, const Tensor& index, int64_t dim)> gather{
    "gather"};

/// Adds in the order of `dim`, whatever the number of threads.
inline constinit Kernel<void(const Tensor& out, const Tensor& source, const Tensor& index, int64_t dim)>
    scatter_add{"scatter_add"};

/// Of the values for one element, the last in the order of `dim` stays.
inline constinit Kernel<void(const Tensor& out, const Tensor& source, const Tensor& index, int64_t dim)>
    scatter{"scatter"};

struct Distinct {
  Tensor values;   // Ascending.
  Tensor inverse;  // For each key, its position in `values`.
};
/// `keys` is contiguous int64 [n].
inline constinit Kernel<Distinct(const Tensor& keys)> distinct{"distinct"};

}  // namespace ramet::kernels
