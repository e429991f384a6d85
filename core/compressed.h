#pragma once

// A compressed tensor is a matrix with ordinary sizes, strides and dtype, whose storage holds its values in
// fewer bits. So modules, ties, views and state dicts treat it as any other.
//
// - `linear`, `linear_class_scores` and `embedding` widen only what they need at the moment.
// - `matmul`, `gather` and arithmetic widen the operand first. `clone`, `contiguous`, `copy_` and a `to` that
//   changes anything give plain values.
// - `copy_` into the whole matrix rounds to its format. That is the only way to write to one.
// - Any other op fails, when its kernel asks for the `data_ptr`.

#include <ramet/core/kernels/blocks.h>

namespace ramet {

/// The value of a compressed storage: its widened `blocks`, plus `left @ right`. It never changes, so copies
/// on one device share it.
struct CompressedMatrix {
  Compression format;
  int64_t rows;
  int64_t columns;
  /// A row for each of the matrix's: uint8 for a format that `has_blocks`, and else the values. Undefined
  /// while the matrix is blank.
  Tensor blocks = {};
  /// An optional update, [rows, rank] and [rank, columns]. It stays apart because rounding would lose it.
  Tensor left = {};
  Tensor right = {};

  /// Of `blocks`.
  Dims stored_sizes() const;
  DType stored_dtype() const { return kernels::has_blocks(format) ? kUInt8 : kBFloat16; }
};

std::string_view compression_name(Compression format);
/// Nothing for "float32", or any other name.
std::optional<Compression> compression_named(std::string_view name);

/// Null for a plain or an undefined tensor.
const CompressedMatrix* compressed_matrix(const Tensor& tensor);
inline bool is_compressed(const Tensor& tensor) { return compressed_matrix(tensor) != nullptr; }
/// Whether a compressed tensor is all of its matrix or of the transpose, and not some other view.
bool is_whole_matrix(const Tensor& tensor);
/// Whether such a tensor is the transpose.
bool is_transposed_matrix(const Tensor& tensor);
/// The memory behind any tensor, or behind the matrix that it is a view of.
int64_t held_bytes(const Tensor& tensor);

/// Without `blocks` it is blank: it takes no memory, and reading it is an error until it has been written to.
/// On `meta` it gets blocks, so that they are counted.
Tensor make_compressed(CompressedMatrix matrix, bool transposed, const TensorOptions& options);
/// `matrix` rounded to `format`, with blocks along its rows.
Tensor compress(const Tensor& matrix, Compression format);
/// The plain `matrix` in the format `None`, without a copy.
Tensor as_compressed(const Tensor& matrix);
/// A plain tensor as it is, and a plain copy of a compressed one.
Tensor decompressed(const Tensor& tensor);

/// A new tensor with the same view as the compressed `tensor`, of `matrix`.
Tensor with_matrix(const Tensor& tensor, CompressedMatrix matrix, const TensorOptions& options);
/// `tensor.to(options, /*copy=*/true)` outside the graph, but a compressed tensor stays so.
Tensor copy_as_held(const Tensor& tensor, const TensorOptions& options);

/// A term `left @ right` of a matrix, in the orientation of the tensor that shows it.
struct LowRank {
  Tensor left;
  Tensor right;
};
/// A compressed tensor that shows `base + update` and rounds neither. `base` is a whole compressed matrix.
Tensor with_update(const Tensor& base, const LowRank& update);
/// Nothing unless `tensor` is a whole compressed matrix that has one.
std::optional<LowRank> update_of(const Tensor& tensor);
Tensor without_update(const Tensor& tensor);

/// What `copy_` does where the source or the target is compressed. Writing goes a few megabytes at a time,
/// and calls `on_read` with each piece of the source that it is done with.
void read_compressed(const Tensor& out, const Tensor& source);
void write_compressed(const Tensor& target, const Tensor& source,
                      const std::function<void(const Tensor&)>& on_read = {});

/// The plain rows at `indices`, of a compressed matrix that is whole and not transposed.
Tensor widen_rows(const Tensor& matrix, const Tensor& indices);

// A device that cannot widen as it multiplies takes a compressed factor, which is whole and has no update, in
// panels of its stored rows.

int64_t panel_rows(const CompressedMatrix& matrix);
/// The plain panel that starts at the stored row `first`, in the orientation of `factor`.
Tensor widen_panel(const Tensor& factor, int64_t first, DType dtype);

}  // namespace ramet
