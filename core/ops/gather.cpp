// Ops that read or write at given indices.

#include <ramet/core/autograd/waiting.h>
#include <ramet/core/compressed.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/index_support.h>
#include <ramet/core/ops/precision.h>
#include <ramet/core/ops/sparse.h>
#include <ramet/core/ops/value_range.h>
#include <ramet/core/strides.h>

namespace ramet {
namespace {

Tensor gathered(const Tensor& x, int64_t dim, const Tensor& index) {
  Tensor out = empty(index.sizes(), x.options());
  kernels::gather(out, decompressed(x), index, dim);
  return out;
}

/// Sums in the compute dtype: a bfloat16 total would stop growing after a few hundred terms.
Tensor scattered(const Dims& sizes, int64_t dim, const Tensor& index, const Tensor& source, Tensor out = {}) {
  const Tensor wide = widened(source);
  out = out.defined() ? widened(out) : zeros(sizes, wide.options());
  kernels::scatter_add(out, wide, index, dim);
  return out;
}

Tensor record_gather(Op& op, const Tensor& x, int64_t dim, const Tensor& index) {
  Tensor out = gathered(x, dim, index);
  if (needs_grad(x)) {
    op.record_differentiable(out, {x}, [dim, saved = op.save(index)](const Tensor& grad, const Node& node) {
      const Dims& sizes = node.edges()[0].sizes;
      if (!needs_grad(grad)) return Gradients{scattered(sizes, dim, saved.get(), grad)};
      return Gradients{scatter_add(zeros(sizes, grad.options()), dim, saved.get(), grad)};
    });
  }
  return out;
}

Tensor record_scatter(Op& op, const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  Tensor out = x.detach().to(kernels::compute_dtype(x.dtype()), /*copy=*/true);
  kernels::scatter_add(out, widened(source.detach()), index, dim);
  out = out.to(x.dtype());
  if (needs_grad(x, source)) {
    op.record_differentiable(
        out, {x, source}, [dim, saved = op.save(index)](const Tensor& grad, const Node& node) {
          if (!node.needs(1)) return Gradients{grad};
          return Gradients{
              grad, needs_grad(grad) ? gather(grad, dim, saved.get()) : gathered(grad, dim, saved.get())};
        });
  }
  return out;
}

/// An index with as many dimensions as `x`, as `gather` and `scatter_add` take it.
Tensor elementwise_index(const Op& op, const Tensor& x, int64_t dim, const Tensor& index) {
  bool fits = x.dim() > 0 && index.dim() == x.dim();
  for (int64_t other = 0; fits && other < x.dim(); ++other)
    fits = other == dim || index.size(other) <= x.size(other);
  op.check(fits, "an index of sizes {} does not fit a tensor of sizes {} along dimension {}", index.sizes(),
           x.sizes(), dim);
  // An expanded index stays so, which lets the kernels move whole rows.
  Tensor distinct = index;
  for (int64_t other = 0; other < x.dim(); ++other) {
    if (index.stride(other) == 0 && index.size(other) > 1) distinct = distinct.narrow(other, 0, 1);
  }
  const Tensor checked = checked_indices(op, distinct, {op.name(), "index", x.size(dim)});
  return distinct.is_same(index) ? checked : checked.expand(index.sizes());
}

/// A vector of indices along `dim`, repeated over the other dimensions of `sizes`.
Tensor expanded_along(const Tensor& index, int64_t dim, Dims sizes) {
  Dims strides = Dims::filled(sizes.size(), 0);
  sizes[dim] = index.numel();
  strides[dim] = 1;
  return alias(index, sizes, strides, index.storage_offset());
}

Tensor slice_index(const Op& op, const Tensor& x, int64_t dim, const Tensor& index) {
  op.check(x.dim() > 0, "the tensor has no dimensions");
  op.check(index.dim() <= 1, "the index must be a vector, but has sizes {}", index.sizes());
  return expanded_along(checked_indices(op, index, {op.name(), "index", x.size(dim)}), dim, x.sizes());
}

void check_source(const Op& op, const Tensor& x, const Tensor& index, const Tensor& source) {
  op.check(source.sizes() == index.sizes() && source.dtype() == x.dtype(),
           "the source must be {} {}, but is {} {}", x.dtype(), index.sizes(), source.dtype(),
           source.sizes());
}

Tensor scaled(const Tensor& source, Scalar alpha) {
  return alpha.to<double>() == 1 ? source : (source * alpha).to(source.dtype());
}

/// What `scatter` writes, in the sizes of `index`. As in PyTorch, a larger source is cut.
Tensor scatter_source(const Op& op, const Tensor& x, const Tensor& index, const Operand& source) {
  if (source.tensor() == nullptr) {
    check_fits(op.name(), source.number(), x.dtype());
    return full({}, source.number(), x.options()).expand(index.sizes());
  }
  Tensor values = *source.tensor();
  if (values.dim() == index.dim() &&
      std::ranges::equal(values.sizes(), index.sizes(), std::greater_equal())) {
    for (int64_t dim = 0; dim < index.dim(); ++dim) {
      if (values.size(dim) > index.size(dim)) values = values.narrow(dim, 0, index.size(dim));
    }
  }
  check_source(op, x, index, values);
  return decompressed(values);
}

/// True for the values that no later one replaces. It broadcasts to `index`.
Tensor last_of_each_index(Tensor index, int64_t dim, int64_t size) {
  for (int64_t other = 0; other < index.dim(); ++other) {
    if (other != dim && index.stride(other) == 0) index = index.slice(other, 0, 1);
  }
  const Tensor order = expanded_along(arange(index.size(dim), index.options()), dim, index.sizes());
  Dims sizes = index.sizes();
  sizes[dim] = size;
  const Tensor last = empty(sizes, index.options());
  kernels::scatter(last, order, index, dim);
  return gather(last, dim, index) == order;
}

Tensor record_overwrite(Op& op, const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  Tensor out = x.detach().clone();
  kernels::scatter(out, source, index, dim);
  if (needs_grad(x, source)) {
    op.record_differentiable(
        out, {x, source}, [dim, saved = op.save(index)](const Tensor& grad, const Node& node) {
          const Tensor& at = saved.get();
          return Gradients{node.needs(0) ? scatter(grad, dim, at, 0) : Tensor(),
                           node.needs(1)
                               ? where(last_of_each_index(at, dim, grad.size(dim)), gather(grad, dim, at), 0)
                               : Tensor()};
        });
  }
  return out;
}

/// `input`, or a copy of it if a write to `out` could change it.
Tensor safe_from_write(const Tensor& input, const Tensor& out) {
  return input.is_alias_of(out) ? input.clone() : input;
}

void add_in_place(const Tensor& out, int64_t dim, const Tensor& index, const Tensor& terms) {
  const Tensor wide = widened(out);
  kernels::scatter_add(wide, terms.to(wide.dtype()), index, dim);
  if (!wide.is_same(out)) kernels::copy(out.device(), out, wide);
}

}  // namespace

void kernels::throw_out_of_range(const IndexRange& range, int64_t value, int64_t position) {
  RAMET_CHECK(range.complaint.empty(), "{}: {} (at position {})", range.op, range.complaint, position);
  if (range.dim) {
    fail("{}: {} {} (at position {}) is out of range for dimension {} of size {}", range.op, range.noun,
         value, position, *range.dim, range.size);
  }
  fail("{}: {} {} (at position {}) is out of range; it must lie between 0 and {}", range.op, range.noun,
       value, position, range.size - 1);
}

Tensor checked_indices(const Op& op, const Tensor& indices, const kernels::IndexRange& range) {
  op.check(!indices.is_floating_point() && indices.dtype() != kBool,
           "the {} must have an integer dtype, but has {}", range.noun, indices.dtype());
  Tensor checked = indices.to(kInt64).contiguous();
  kernels::check_indices(checked, range);
  return checked;
}

Tensor gather(const Tensor& x, int64_t dim, const Tensor& index) {
  Op op("gather", {x, index}, {{"dim", Scalar(dim)}});
  dim = op.wrap_dim(dim, x.dim());
  return op.done(record_gather(op, x, dim, elementwise_index(op, x, dim, index)));
}

Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index) {
  Op op("index_select", {x, index}, {{"dim", Scalar(dim)}});
  dim = op.wrap_dim(dim, x.dim());
  return op.done(record_gather(op, x, dim, slice_index(op, x, dim, index)));
}

Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  Op op("scatter_add", {x, index, source}, {{"dim", Scalar(dim)}});
  dim = op.wrap_dim(dim, x.dim());
  const Tensor checked = elementwise_index(op, x, dim, index);
  // Autocast mixes float32 with bfloat16, and PyTorch then adds in the wider one.
  const bool promotes = is_autocast_enabled() && x.dtype() != source.dtype() && x.is_floating_point() &&
                        source.is_floating_point();
  const Tensor start = promotes ? widened(x) : x;
  const Tensor terms = promotes ? widened(source) : source;
  return op.done(record_scatter(op, start, dim, checked, scatter_source(op, start, checked, terms)));
}

const Tensor& Tensor::scatter_add_(int64_t dim, const Tensor& index, const Tensor& source) const {
  Op op("scatter_add_", {*this, index, source}, {{"dim", Scalar(dim)}});
  dim = op.wrap_dim(dim, this->dim());
  const Tensor checked = elementwise_index(op, *this, dim, safe_from_write(index, *this));
  const Tensor terms = safe_from_write(scatter_source(op, *this, checked, source), *this);
  return op.in_place(
      *this, terms.requires_grad(), [&] { add_in_place(*this, dim, checked, terms); },
      [&](const Tensor& old) { return record_scatter(op, old, dim, checked, terms); });
}

Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Operand& source) {
  Op op("scatter", {x, index, source}, {{"dim", Scalar(dim)}});
  dim = op.wrap_dim(dim, x.dim());
  const Tensor checked = elementwise_index(op, x, dim, index);
  return op.done(record_overwrite(op, x, dim, checked, scatter_source(op, x, checked, source)));
}

Tensor Tensor::scatter(int64_t dim, const Tensor& index, const Operand& source) const {
  return ramet::scatter(*this, dim, index, source);
}

const Tensor& Tensor::scatter_(int64_t dim, const Tensor& index, const Operand& source) const {
  Op op("scatter_", {*this, index, source}, {{"dim", Scalar(dim)}});
  dim = op.wrap_dim(dim, this->dim());
  const Tensor checked = elementwise_index(op, *this, dim, safe_from_write(index, *this));
  const Tensor values = safe_from_write(scatter_source(op, *this, checked, source), *this);
  return op.in_place(
      *this, values.requires_grad(), [&] { kernels::scatter(*this, values, checked, dim); },
      [&](const Tensor& old) { return record_overwrite(op, old, dim, checked, values); });
}

Tensor index_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source, Scalar alpha) {
  Op op("index_add", {x, index, source}, {{"dim", Scalar(dim)}, {"alpha", alpha}});
  dim = op.wrap_dim(dim, x.dim());
  const Tensor checked = slice_index(op, x, dim, index);
  check_source(op, x, checked, source);
  return op.done(record_scatter(op, x, dim, checked, scaled(source, alpha)));
}

const Tensor& Tensor::index_add_(int64_t dim, const Tensor& index, const Tensor& source, Scalar alpha) const {
  Op op("index_add_", {*this, index, source}, {{"dim", Scalar(dim)}, {"alpha", alpha}});
  dim = op.wrap_dim(dim, this->dim());
  const Tensor checked = slice_index(op, *this, dim, safe_from_write(index, *this));
  check_source(op, *this, checked, source);
  const Tensor terms = scaled(safe_from_write(source, *this), alpha);
  return op.in_place(
      *this, source.requires_grad(), [&] { kernels::scatter_add(*this, terms, checked, dim); },
      [&](const Tensor& old) { return record_scatter(op, old, dim, checked, terms); });
}

Tensor one_hot(const Tensor& labels, int64_t num_classes) {
  const Op op("one_hot", {labels}, {{"num_classes", Scalar(num_classes)}});
  op.check(num_classes > 0, "the number of classes must be positive, but is {}", num_classes);
  const Tensor checked = checked_indices(op, labels, {op.name(), "label", num_classes});
  return op.done((checked.unsqueeze(-1) == arange(num_classes, checked.options())).to(kInt64));
}

Tensor embedding(const Tensor& ids, const Tensor& weight, const EmbeddingOptions& options) {
  Op op("embedding", {ids, weight});
  op.check(weight.dim() == 2, "the weight must be [rows, features], but has sizes {}", weight.sizes());
  const int64_t rows = weight.size(0);
  const int64_t features = weight.size(1);
  std::optional<int64_t> padding = options.padding_idx;
  if (padding) {
    op.check(*padding >= -rows && *padding < rows, "padding_idx {} is out of range for {} rows", *padding,
             rows);
    padding = (*padding + rows) % rows;
  }
  const Tensor flat_ids = checked_indices(op, ids, {op.name(), "id", rows}).flatten();
  Dims sizes = ids.sizes();
  sizes.push_back(features);
  if (is_compressed(weight) && !needs_grad(weight) && is_whole_matrix(weight) &&
      !is_transposed_matrix(weight))
    return op.done(alias(widen_rows(weight, flat_ids), sizes, dense_strides(sizes), 0));
  Tensor out = empty(sizes, weight.options());
  kernels::gather(out.view({ids.numel(), features}), decompressed(weight),
                  expanded_along(flat_ids, 0, weight.sizes()), 0);

  if (needs_grad(weight)) {
    op.record_differentiable(
        out, {weight},
        [=, sparse = options.sparse, saved = op.save(flat_ids)](const Tensor& grad, const Node& node) {
          Tensor touched = saved.get();
          Tensor values = grad.reshape({touched.numel(), features});
          // A sparse tensor cannot have a history.
          if (needs_grad(values)) {
            if (padding) values = masked_fill(values, (touched == *padding).unsqueeze(1), 0);
            return Gradients{index_add(zeros({rows, features}, values.options()), 0, touched, values)};
          }
          if (!sparse) {
            // A tied head has already made a whole table.
            Tensor start = padding ? Tensor() : autograd::take_waiting_gradient(node.edges()[0]);
            const Tensor dense = scattered({rows, features}, 0, expanded_along(touched, 0, values.sizes()),
                                           values, std::move(start));
            if (padding) dense[*padding].zero_();
            return Gradients{dense};
          }
          if (padding && !grad.is_meta()) {
            const Tensor kept = true_positions(touched != *padding);
            touched = touched.index_select(0, kept);
            values = values.index_select(0, kept);
          }
          return Gradients{
              make_sparse({touched.unsqueeze(0), values, /*coalesced=*/false}, {rows, features})};
        });
  }
  return op.done(std::move(out));
}

}  // namespace ramet
