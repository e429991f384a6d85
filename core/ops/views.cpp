#include <ramet/core/autograd/second_order.h>
#include <ramet/core/op.h>
#include <ramet/core/ops.h>
#include <ramet/core/strides.h>

#include <algorithm>
#include <numeric>

namespace ramet {
namespace {

Tensor view_of(const Tensor& base, const Dims& sizes, const Dims& strides, int64_t skipped = 0) {
  Tensor view = alias(base, sizes, strides, base.storage_offset() + skipped);
  view.impl().is_view = true;
  return view;
}

/// Finishes an op whose result has the elements of `x` in the same order.
Tensor reshaped(Op& op, const Tensor& x, Tensor out) {
  if (needs_grad(x)) {
    op.record_differentiable(out, {x}, [sizes = x.sizes()](const Tensor& grad, const Node&) {
      return Gradients{grad.reshape(sizes)};
    });
  }
  return op.done(std::move(out));
}

/// Fills in the size given as -1.
Dims resolve_sizes(const Op& op, const Tensor& x, const Dims& requested) {
  Dims sizes = requested;
  int64_t* open = std::ranges::find(sizes, -1);
  if (open != sizes.end()) *open = 1;
  op.check(std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; }),
           "the sizes {} may hold one -1 and no other negative number", requested);
  if (open != sizes.end()) {
    op.check(sizes.product() != 0, "the -1 in {} could stand for any size", requested);
    *open = x.numel() / sizes.product();
  }
  op.check(sizes.product() == x.numel(), "the sizes {} do not fit a tensor of sizes {} ({} elements)",
           requested, x.sizes(), x.numel());
  return sizes;
}

size_t existing_dim(const Op& op, const Tensor& x, int64_t dim) {
  op.check(x.dim() > 0, "the tensor has no dimensions");
  return static_cast<size_t>(op.wrap_dim(dim, x.dim()));
}

Tensor part_of(const Tensor& x, size_t dim, int64_t start, int64_t length, int64_t step = 1) {
  Dims sizes = x.sizes();
  Dims strides = x.strides();
  sizes[dim] = length;
  if (length > 1) strides[dim] *= step;
  return view_of(x, sizes, strides, length > 0 ? start * x.strides()[dim] : 0);
}

/// The gradient of what was split, in differentiable ops.
Tensor joined_with_zeros(Gradients parts, const autograd::Edge& whole, const std::vector<int64_t>& lengths,
                         int64_t dim) {
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].defined()) continue;
    Dims sizes = whole.sizes;
    sizes[dim < 0 ? dim + std::ssize(sizes) : dim] = lengths[i];
    parts[i] = zeros(sizes, {whole.dtype, whole.device});
  }
  return cat(parts, dim);
}

}  // namespace

Tensor Tensor::view(const Dims& sizes) const {
  Op op("view", {*this}, {{"sizes", sizes}});
  const Dims resolved = resolve_sizes(op, *this, sizes);
  const std::optional<Dims> new_strides = view_strides(*this, resolved);
  if (!new_strides) {
    op.fail("a tensor of sizes {} and strides {} cannot be seen as {}; use reshape()", this->sizes(),
            strides(), sizes);
  }
  return reshaped(op, *this, view_of(*this, resolved, *new_strides));
}

Tensor Tensor::reshape(const Dims& sizes) const {
  Op op("reshape", {*this}, {{"sizes", sizes}});
  const Dims resolved = resolve_sizes(op, *this, sizes);
  if (const std::optional<Dims> new_strides = view_strides(*this, resolved)) {
    return reshaped(op, *this, view_of(*this, resolved, *new_strides));
  }
  return reshaped(op, *this, alias(detach().contiguous(), resolved, dense_strides(resolved), 0));
}

Tensor Tensor::flatten(int64_t start_dim, int64_t end_dim) const {
  const Op op("flatten", {*this}, {{"start_dim", Scalar(start_dim)}, {"end_dim", Scalar(end_dim)}});
  const auto first = static_cast<size_t>(op.wrap_dim(start_dim, dim()));
  const auto last = static_cast<size_t>(op.wrap_dim(end_dim, dim()));
  op.check(first <= last, "start_dim {} comes after end_dim {} in a tensor of sizes {}", start_dim, end_dim,
           sizes());
  Dims flat = sizes().slice(0, first);
  flat.push_back(sizes().slice(first, last + 1).product());
  for (const int64_t size : sizes().slice(last + 1)) flat.push_back(size);
  return op.done(reshape(flat));
}

Tensor Tensor::squeeze() const {
  Dims kept;
  for (const int64_t size : sizes()) {
    if (size != 1) kept.push_back(size);
  }
  return view(kept);
}

Tensor Tensor::squeeze(int64_t dim) const {
  const Op op("squeeze", {*this}, {{"dim", Scalar(dim)}});
  const auto position = static_cast<size_t>(op.wrap_dim(dim, this->dim()));
  Dims kept = sizes();
  if (!kept.empty() && kept[position] == 1) kept.erase(position);
  return op.done(view(kept));
}

Tensor Tensor::unsqueeze(int64_t dim) const {
  const Op op("unsqueeze", {*this}, {{"dim", Scalar(dim)}});
  Dims wider = sizes();
  wider.insert(static_cast<size_t>(op.wrap_dim(dim, this->dim() + 1)), 1);
  return op.done(view(wider));
}

Tensor Tensor::permute(const Dims& dims) const {
  Op op("permute", {*this}, {{"dims", dims}});
  op.check(dims.size() == sizes().size(), "{} does not name each dimension of a tensor of sizes {}", dims,
           sizes());
  Dims new_sizes;
  Dims new_strides;
  Dims inverse = Dims::filled(dims.size(), -1);
  for (size_t i = 0; i < dims.size(); ++i) {
    const size_t from = existing_dim(op, *this, dims[i]);
    op.check(inverse[from] < 0, "{} names dimension {} twice", dims, from);
    inverse[from] = static_cast<int64_t>(i);
    new_sizes.push_back(sizes()[from]);
    new_strides.push_back(strides()[from]);
  }
  Tensor out = view_of(*this, new_sizes, new_strides);
  if (needs_grad(*this)) {
    op.record_differentiable(out, {*this}, [inverse](const Tensor& grad, const Node&) {
      return Gradients{grad.permute(inverse)};
    });
  }
  return op.done(std::move(out));
}

Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const {
  const Op op("transpose", {*this}, {{"dim0", Scalar(dim0)}, {"dim1", Scalar(dim1)}});
  Dims order = sizes();
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[op.wrap_dim(dim0, dim())], order[op.wrap_dim(dim1, dim())]);
  return op.done(permute(order));
}

Tensor Tensor::t() const {
  RAMET_CHECK(dim() <= 2, "t: the tensor has sizes {}; use transpose() beyond two dimensions", sizes());
  return transpose(0, -1);
}

Tensor Tensor::expand(const Dims& sizes) const {
  Op op("expand", {*this}, {{"sizes", sizes}});
  const Dims& own = this->sizes();
  Dims target = sizes;
  for (size_t back = 1; back <= std::min(own.size(), target.size()); ++back) {
    if (target[target.size() - back] == -1) target[target.size() - back] = own[own.size() - back];
  }
  op.check(
      broadcast_sizes(own, target) == target && std::ranges::none_of(target, [](int64_t n) { return n < 0; }),
      "a tensor of sizes {} cannot be expanded to {}", own, sizes);
  Tensor out = view_of(*this, target, broadcast_strides(*this, target));
  if (needs_grad(*this))
    op.record_differentiable(out, {*this}, [](const Tensor& grad, const Node&) { return Gradients{grad}; });
  return op.done(std::move(out));
}

Tensor Tensor::slice(int64_t dim, int64_t start, int64_t end, int64_t step) const {
  Op op("slice", {*this},
        {{"dim", Scalar(dim)}, {"start", Scalar(start)}, {"end", Scalar(end)}, {"step", Scalar(step)}});
  const size_t position = existing_dim(op, *this, dim);
  op.check(step > 0, "the step must be positive, but is {}; flip() reverses", step);
  const int64_t size = sizes()[position];
  const auto within = [&](int64_t index) {
    return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
  };
  const int64_t first = within(start);
  const int64_t length = within(end) > first ? (within(end) - first - 1) / step + 1 : 0;
  Tensor out = part_of(*this, position, first, length, step);
  if (needs_grad(*this)) {
    op.record_differentiable(out, {*this}, [=, whole = sizes()](const Tensor& grad, const Node&) {
      if (grad.sizes() == whole) return Gradients{grad};
      const auto pad_with_zeros = [=](const Tensor& part) {
        Tensor padded = zeros(whole, part.options());
        part_of(padded, position, first, length, step).copy_(part);
        return padded;
      };
      return Gradients{autograd::apply_linear_map("slice", grad, pad_with_zeros, [=](const Tensor& padded) {
        return part_of(padded, position, first, length, step);
      })};
    });
  }
  return op.done(std::move(out));
}

Tensor Tensor::narrow(int64_t dim, int64_t start, int64_t length) const {
  const Op op("narrow", {*this},
              {{"dim", Scalar(dim)}, {"start", Scalar(start)}, {"length", Scalar(length)}});
  const int64_t size = sizes()[existing_dim(op, *this, dim)];
  const int64_t first = start < 0 ? start + size : start;
  op.check(first >= 0 && length >= 0 && length <= size - first,
           "{} elements from {} do not lie within dimension {} of sizes {}", length, start, dim, sizes());
  return op.done(slice(dim, first, first + length));
}

Tensor Tensor::select(int64_t dim, int64_t index) const {
  const Op op("select", {*this}, {{"dim", Scalar(dim)}, {"index", Scalar(index)}});
  const int64_t size = sizes()[existing_dim(op, *this, dim)];
  op.check(index >= -size && index < size, "index {} is out of range for dimension {} of sizes {}", index,
           dim, sizes());
  return op.done(narrow(dim, index, 1).squeeze(dim));
}

std::vector<Tensor> Tensor::split_with_sizes(const std::vector<int64_t>& sizes, int64_t dim) const {
  Op op("split", {*this}, {{"dim", Scalar(dim)}});
  const size_t position = existing_dim(op, *this, dim);
  std::vector<Tensor> parts;
  int64_t start = 0;
  for (const int64_t length : sizes) {
    op.check(length >= 0, "a part cannot have size {}", length);
    parts.push_back(part_of(*this, position, start, length));
    start += length;
  }
  op.check(start == size(dim), "the parts add up to {}, but dimension {} of sizes {} has {}", start, dim,
           this->sizes(), size(dim));
  if (needs_grad(*this)) {
    // One node for all parts: a node each would fill a whole gradient with zeros for every part.
    const auto node = op.make_node({autograd::edge_of(*this)}, parts.size(),
                                   [sizes, dim](const Gradients& grads, const Node& self) {
                                     const autograd::Edge& input = self.edges()[0];
                                     if (is_grad_enabled())
                                       return Gradients{joined_with_zeros(grads, input, sizes, dim)};
                                     const Tensor whole = empty(input.sizes, {input.dtype, input.device});
                                     const std::vector<Tensor> places = whole.split_with_sizes(sizes, dim);
                                     for (size_t i = 0; i < places.size(); ++i)
                                       grads[i].defined() ? places[i].copy_(grads[i]) : places[i].zero_();
                                     return Gradients{whole};
                                   });
    node->set_differentiable();
    for (size_t i = 0; i < parts.size(); ++i) autograd::set_history(parts[i], node, i);
  }
  op.report(parts);
  return parts;
}

std::vector<Tensor> Tensor::split(int64_t size, int64_t dim) const {
  RAMET_CHECK(size > 0, "split: the size of a part must be positive, but is {}", size);
  const int64_t total = this->size(dim);
  std::vector<int64_t> lengths(static_cast<size_t>(total / size), size);
  if (total % size != 0 || total == 0) lengths.push_back(total % size);
  return split_with_sizes(lengths, dim);
}

std::vector<Tensor> Tensor::chunk(int64_t chunks, int64_t dim) const {
  RAMET_CHECK(chunks > 0, "chunk: the number of chunks must be positive, but is {}", chunks);
  if (size(dim) == 0) return split_with_sizes(std::vector<int64_t>(static_cast<size_t>(chunks), 0), dim);
  return split((size(dim) - 1) / chunks + 1, dim);
}

std::vector<Tensor> Tensor::unbind(int64_t dim) const {
  std::vector<Tensor> parts = split_with_sizes(std::vector<int64_t>(static_cast<size_t>(size(dim)), 1), dim);
  for (Tensor& part : parts) part = part.squeeze(dim);
  return parts;
}

}  // namespace ramet
