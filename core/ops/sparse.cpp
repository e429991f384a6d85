// The COO layout, built from dense ops on its indices and values.

#include <ramet/core/kernels/indexing.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/sparse.h>
#include <ramet/core/strides.h>

namespace ramet {
namespace {

const detail::SparseParts& parts_of(const Tensor& tensor, std::string_view method) {
  RAMET_CHECK(tensor.is_sparse(), "{}: the tensor is not sparse", method);
  return *tensor.impl().sparse;
}

/// The sizes of `sizes` seen as one row for each position in its first `sparse_dim` dimensions.
Dims as_rows(const Dims& sizes, int64_t sparse_dim) {
  Dims rows = sizes.slice(sparse_dim);
  rows.insert(0, sizes.slice(0, sparse_dim).product());
  return rows;
}

/// Each entry's row in `as_rows`.
Tensor row_numbers(const Tensor& sparse) {
  const Tensor indices = sparse.indices();
  Tensor rows = indices[0];
  for (int64_t dim = 1; dim < sparse.sparse_dim(); ++dim) rows = add(indices[dim], rows, sparse.size(dim));
  return rows.contiguous();
}

Tensor from_rows(Tensor rows, Tensor values, const Dims& sizes, int64_t sparse_dim) {
  const Tensor indices = empty({sparse_dim, rows.numel()}, rows.options());
  for (int64_t dim = sparse_dim - 1; dim > 0; --dim) {
    indices[dim].copy_(rows % sizes[dim]);
    rows = floor_divide(rows, sizes[dim]);
  }
  indices[0].copy_(rows);
  return make_sparse({indices, std::move(values), /*coalesced=*/true}, sizes);
}

/// dense += factor * sparse, at the cost of the entries where the strides allow it.
void add_entries(const Tensor& dense, const Tensor& sparse, Scalar factor) {
  const Dims rows = as_rows(dense.sizes(), sparse.sparse_dim());
  if (view_strides(dense, rows)) {
    dense.view(rows).index_add_(0, row_numbers(sparse), sparse.values().to(dense.dtype()), factor);
  } else {
    dense.add_(sparse.to_dense(), factor);
  }
}

void check_addable(const Op& op, const Operand& a, const Operand& b) {
  op.check(a.tensor() != nullptr && b.tensor() != nullptr, "a number cannot be added to a sparse tensor");
  op.check(a.tensor()->sizes() == b.tensor()->sizes(),
           "sparse tensors do not broadcast, and the sizes are {} and {}", a.tensor()->sizes(),
           b.tensor()->sizes());
}

}  // namespace

Tensor Tensor::indices() const { return parts_of(*this, "indices").indices; }
Tensor Tensor::values() const { return parts_of(*this, "values").values; }
int64_t Tensor::nnz() const { return parts_of(*this, "nnz").indices.size(1); }
int64_t Tensor::sparse_dim() const { return parts_of(*this, "sparse_dim").indices.size(0); }
bool Tensor::is_coalesced() const { return parts_of(*this, "is_coalesced").coalesced; }

Tensor sparse_coo_tensor(const Tensor& indices, const Tensor& values, const Dims& sizes) {
  const Op op("sparse_coo_tensor", {indices, values}, {{"sizes", sizes}});
  op.check(indices.dtype() == kInt64 && indices.dim() == 2 && indices.size(0) >= 1 &&
               indices.size(0) <= static_cast<int64_t>(sizes.size()),
           "the indices must be int64 [1 to {}, nnz], but are {} {}", sizes.size(), indices.dtype(),
           indices.sizes());
  Dims expected = sizes.slice(indices.size(0));
  expected.insert(0, indices.size(1));
  op.check(values.sizes() == expected, "the values must have sizes {}, but have {}", expected,
           values.sizes());
  op.check(!needs_grad(values), "a sparse tensor cannot have a gradient; detach() the values");
  for (int64_t dim = 0; dim < indices.size(0); ++dim) {
    op.check(sizes[dim] >= 0, "the sizes {} hold a negative number", sizes);
    kernels::check_indices(indices[dim].contiguous(), {op.name(), "index", sizes[dim]});
  }
  return op.done(make_sparse({indices.detach(), values.detach(), /*coalesced=*/indices.size(1) < 2}, sizes));
}

Tensor Tensor::coalesce() const {
  if (is_coalesced() || is_meta()) return *this;
  const Op op("coalesce", {*this}, {}, Op::kSparseToo);
  const kernels::Distinct rows = kernels::distinct(row_numbers(*this));
  Dims merged = values().sizes();
  merged[0] = rows.values.numel();
  const Tensor sums = zeros(merged, values().options()).index_add_(0, rows.inverse, values());
  return op.done(from_rows(rows.values, sums, sizes(), sparse_dim()));
}

Tensor Tensor::to_dense() const {
  if (!is_sparse()) return *this;
  const Op op("to_dense", {*this}, {}, Op::kSparseToo);
  Tensor dense = zeros(sizes(), {dtype(), device()});
  if (nnz() > 0) add_entries(dense, *this, 1);
  return op.done(std::move(dense));
}

Tensor Tensor::to_sparse(std::optional<int64_t> sparse_dim) const {
  const int64_t count = sparse_dim.value_or(dim());
  if (is_sparse()) return !sparse_dim || count == this->sparse_dim() ? *this : to_dense().to_sparse(count);
  const Op op("to_sparse", {*this}, {{"sparse_dim", Scalar(count)}});
  op.check(count >= 1 && count <= dim(), "sparse_dim {} does not fit a tensor of sizes {}", count, sizes());
  op.check(!needs_grad(*this), "a sparse tensor cannot have a gradient; detach() first");
  const Tensor rows = reshape(as_rows(sizes(), count));
  const Tensor kept =
      true_positions(ramet::any(rows.reshape({rows.size(0), rows.sizes().slice(1).product()}), 1));
  return op.done(from_rows(kept, rows.index_select(0, kept), sizes(), count));
}

Tensor true_positions(const Tensor& mask) { return nonzero(mask).squeeze(1); }

Tensor add_sparse(const Op& op, const Operand& a, const Operand& b, Scalar factor) {
  check_addable(op, a, b);
  const Tensor& left = *a.tensor();
  const Tensor& right = *b.tensor();
  if (!left.is_sparse() || !right.is_sparse()) return add(left.to_dense(), right.to_dense(), factor);
  // An empty tensor, as `zeros` makes it, goes with any sparse_dim.
  const DType dtype = promote_types(left.dtype(), right.dtype());
  if (right.nnz() == 0) return left.to(dtype, /*copy=*/true);
  if (left.nnz() == 0) return (right * factor).to(dtype);
  op.check(left.sparse_dim() == right.sparse_dim(), "the tensors have {} and {} sparse dimensions",
           left.sparse_dim(), right.sparse_dim());
  const Tensor values = cat({left.values(), right.values() * factor}).to(dtype);
  return make_sparse({cat({left.indices(), right.indices()}, 1), values, /*coalesced=*/false}, left.sizes());
}

const Tensor& add_sparse_in_place(const Op& op, const Tensor& self, const Operand& other, Scalar factor) {
  check_addable(op, self, other);
  const Tensor& source = *other.tensor();
  op.check(source.is_sparse(), "a dense tensor cannot be added into a sparse one");
  return op.in_place(
      self, /*others_need_grad=*/false,
      [&] {
        if (self.is_sparse()) return self.set_data(add_sparse(op, self, source, factor).to(self.dtype()));
        if (source.nnz() > 0) add_entries(self.detach(), source, factor);
      },
      [&](const Tensor& old) { return add_sparse(op, old, source, factor); });
}

const Tensor& checked_for_scaling(const Op& op, const Operand& sparse, const Operand& factor) {
  const Tensor* single = factor.tensor();
  op.check(sparse.tensor() != nullptr && sparse.tensor()->is_sparse() &&
               (single == nullptr || (!single->is_sparse() && single->numel() == 1 && single->dim() <= 1)),
           "a sparse tensor can only be multiplied or divided by a single value; call to_dense() first");
  op.check(single == nullptr || !needs_grad(*single),
           "a sparse tensor cannot have a gradient; detach() the factor");
  return *sparse.tensor();
}

}  // namespace ramet
