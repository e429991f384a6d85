#include <ramet/core/autograd/views.h>
#include <ramet/core/autograd/waiting.h>
#include <ramet/core/fusion/defer.h>
#include <ramet/core/op.h>
#include <ramet/core/ops.h>
#include <ramet/core/strides.h>

#include <algorithm>
#include <numeric>

namespace ramet {
namespace {

Tensor view_of(const Tensor& x, const Dims& sizes, const Dims& strides, int64_t skipped = 0) {
  return alias(x, sizes, strides, x.storage_offset() + skipped);
}

/// Ends an op whose result is `view`, a view of `x` or else a copy. `backward` takes its gradient and the
/// edge to `x`.
template <class Backward>
Tensor finish_view(Op& op, const Tensor& x, Tensor view, const Backward& backward) {
  if (needs_grad(x)) {
    op.record_differentiable(view, {x}, [backward](const Tensor& grad, const Node& node) {
      return Gradients{backward(grad, node.edges()[0])};
    });
  }
  if (view.is_alias_of(x)) autograd::link_view(view, x);
  return op.done(std::move(view));
}

/// Ends an op whose result has the elements of `x` in the same order.
Tensor reshaped(Op& op, const Tensor& x, Tensor out) {
  return finish_view(op, x, std::move(out), [](const Tensor& grad, const autograd::Edge& input) {
    return grad.reshape(input.sizes);
  });
}

/// The gradient of `input` from that of the view `take(input)`. It adds to the gradient so far if it can, so
/// that a loop over the slices of a tensor does not fill a whole one for each.
template <class Take>
Tensor gradient_from_part(const Tensor& grad, const autograd::Edge& input, const Take& take) {
  Tensor total = autograd::take_waiting_gradient(input);
  if (total.defined()) {
    take(total).add_(grad);
  } else {
    total = zeros(input.sizes, grad.options());
    take(total).copy_(grad);
  }
  return total;
}

/// Fills in the size given as -1, so that the product is that of `old`.
Dims resolve_sizes(const Op& op, const Dims& old, const Dims& requested, std::string_view noun = "a tensor") {
  Dims sizes = requested;
  int64_t* open = std::ranges::find(sizes, -1);
  if (open != sizes.end()) *open = 1;
  op.check(std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; }),
           "the sizes {} may hold one -1 and no other negative number", requested);
  const int64_t count = old.product();
  if (open != sizes.end()) {
    op.check(sizes.product() != 0, "the -1 in {} could stand for any size", requested);
    *open = count / sizes.product();
  }
  op.check(sizes.product() == count, "the sizes {} do not fit {} of sizes {} ({} elements)", requested, noun,
           old, count);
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
  if (auto later = fusion::defer("view", &Tensor::view, *this, sizes)) return *std::move(later);
  Op op("view", {*this}, {{"sizes", sizes}});
  const Dims resolved = resolve_sizes(op, this->sizes(), sizes);
  const std::optional<Dims> new_strides = view_strides(*this, resolved);
  if (!new_strides) {
    op.fail("a tensor of sizes {} and strides {} cannot be seen as {}; use reshape()", this->sizes(),
            strides(), sizes);
  }
  return reshaped(op, *this, view_of(*this, resolved, *new_strides));
}

Tensor Tensor::reshape(const Dims& sizes) const {
  if (auto later = fusion::defer("reshape", &Tensor::reshape, *this, sizes)) return *std::move(later);
  Op op("reshape", {*this}, {{"sizes", sizes}});
  const Dims resolved = resolve_sizes(op, this->sizes(), sizes);
  if (const std::optional<Dims> new_strides = view_strides(*this, resolved)) {
    return reshaped(op, *this, view_of(*this, resolved, *new_strides));
  }
  return reshaped(op, *this, alias(detach().contiguous(), resolved, dense_strides(resolved), 0));
}

Tensor Tensor::flatten(int64_t start_dim, int64_t end_dim) const {
  if (auto later = fusion::defer("flatten", &Tensor::flatten, *this, start_dim, end_dim))
    return *std::move(later);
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

Tensor Tensor::unflatten(int64_t dim, const Dims& sizes) const {
  if (auto later = fusion::defer("unflatten", &Tensor::unflatten, *this, dim, sizes))
    return *std::move(later);
  const Op op("unflatten", {*this}, {{"dim", Scalar(dim)}, {"sizes", sizes}});
  const size_t position = existing_dim(op, *this, dim);
  op.check(!sizes.empty(), "there are no sizes to split dimension {} into", dim);
  Dims split = this->sizes().slice(0, position);
  for (const int64_t part : resolve_sizes(op, size(dim), sizes, "a dimension")) split.push_back(part);
  for (const int64_t kept : this->sizes().slice(position + 1)) split.push_back(kept);
  return op.done(view(split));
}

Tensor Tensor::squeeze() const {
  Dims kept;
  for (const int64_t size : sizes()) {
    if (size != 1) kept.push_back(size);
  }
  return view(kept);
}

Tensor Tensor::squeeze(int64_t dim) const {
  const auto again = [](const Tensor& x, int64_t position) { return x.squeeze(position); };
  if (auto later = fusion::defer("squeeze", again, *this, dim)) return *std::move(later);
  const Op op("squeeze", {*this}, {{"dim", Scalar(dim)}});
  const auto position = static_cast<size_t>(op.wrap_dim(dim, this->dim()));
  Dims kept = sizes();
  if (!kept.empty() && kept[position] == 1) kept.erase(position);
  return op.done(view(kept));
}

Tensor Tensor::unsqueeze(int64_t dim) const {
  if (auto later = fusion::defer("unsqueeze", &Tensor::unsqueeze, *this, dim)) return *std::move(later);
  const Op op("unsqueeze", {*this}, {{"dim", Scalar(dim)}});
  Dims wider = sizes();
  wider.insert(static_cast<size_t>(op.wrap_dim(dim, this->dim() + 1)), 1);
  return op.done(view(wider));
}

Tensor Tensor::permute(const Dims& dims) const {
  if (auto later = fusion::defer("permute", &Tensor::permute, *this, dims)) return *std::move(later);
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
  return finish_view(op, *this, view_of(*this, new_sizes, new_strides),
                     [inverse](const Tensor& grad, const autograd::Edge&) { return grad.permute(inverse); });
}

Tensor Tensor::movedim(int64_t source, int64_t destination) const {
  const Op op("movedim", {*this}, {{"source", Scalar(source)}, {"destination", Scalar(destination)}});
  const int64_t from = op.wrap_dim(source, dim());
  const int64_t to = op.wrap_dim(destination, dim());
  Dims order = sizes();
  std::iota(order.begin(), order.end(), 0);
  if (!order.empty()) {
    order.erase(from);
    order.insert(to, from);
  }
  return op.done(permute(order));
}

Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const {
  if (auto later = fusion::defer("transpose", &Tensor::transpose, *this, dim0, dim1))
    return *std::move(later);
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
  if (auto later = fusion::defer("expand", &Tensor::expand, *this, sizes)) return *std::move(later);
  Op op("expand", {*this}, {{"sizes", sizes}});
  const Dims& own = this->sizes();
  Dims target = sizes;
  for (size_t back = 1; back <= std::min(own.size(), target.size()); ++back) {
    if (target[target.size() - back] == -1) target[target.size() - back] = own[own.size() - back];
  }
  op.check(
      broadcast_sizes(own, target) == target && std::ranges::none_of(target, [](int64_t n) { return n < 0; }),
      "a tensor of sizes {} cannot be expanded to {}", own, sizes);
  return finish_view(op, *this, view_of(*this, target, broadcast_strides(*this, target)),
                     [](const Tensor& grad, const autograd::Edge&) { return grad; });
}

Tensor Tensor::slice(int64_t dim, int64_t start, int64_t end, int64_t step) const {
  if (auto later = fusion::defer("slice", &Tensor::slice, *this, dim, start, end, step))
    return *std::move(later);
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
  return finish_view(op, *this, part_of(*this, position, first, length, step),
                     [=](const Tensor& grad, const autograd::Edge& input) {
                       if (grad.sizes() == input.sizes) return grad;
                       return gradient_from_part(grad, input, [&](const Tensor& whole) {
                         return whole.slice(dim, start, end, step);
                       });
                     });
}

Tensor Tensor::narrow(int64_t dim, int64_t start, int64_t length) const {
  if (auto later = fusion::defer("narrow", &Tensor::narrow, *this, dim, start, length))
    return *std::move(later);
  const Op op("narrow", {*this},
              {{"dim", Scalar(dim)}, {"start", Scalar(start)}, {"length", Scalar(length)}});
  const int64_t size = sizes()[existing_dim(op, *this, dim)];
  const int64_t first = start < 0 ? start + size : start;
  op.check(first >= 0 && length >= 0 && length <= size - first,
           "{} elements from {} do not lie within dimension {} of sizes {}", length, start, dim, sizes());
  return op.done(slice(dim, first, first + length));
}

Tensor Tensor::select(int64_t dim, int64_t index) const {
  if (auto later = fusion::defer("select", &Tensor::select, *this, dim, index)) return *std::move(later);
  const Op op("select", {*this}, {{"dim", Scalar(dim)}, {"index", Scalar(index)}});
  const int64_t size = sizes()[existing_dim(op, *this, dim)];
  op.check(index >= -size && index < size, "index {} is out of range for dimension {} of sizes {}", index,
           dim, sizes());
  return op.done(narrow(dim, index, 1).squeeze(dim));
}

Tensor Tensor::diagonal(int64_t offset, int64_t dim1, int64_t dim2) const {
  Op op("diagonal", {*this}, {{"offset", Scalar(offset)}, {"dim1", Scalar(dim1)}, {"dim2", Scalar(dim2)}});
  const size_t rows = existing_dim(op, *this, dim1);
  const size_t columns = existing_dim(op, *this, dim2);
  op.check(rows != columns, "it needs two dimensions, but {} and {} are the same one of sizes {}", dim1, dim2,
           sizes());
  const int64_t first_row = -std::clamp<int64_t>(offset, -sizes()[rows], 0);
  const int64_t first_column = std::clamp<int64_t>(offset, 0, sizes()[columns]);
  const int64_t length = std::min(sizes()[rows] - first_row, sizes()[columns] - first_column);
  const auto ending_in = [&](Dims dims, int64_t last) {
    dims.erase(std::max(rows, columns));
    dims.erase(std::min(rows, columns));
    dims.push_back(last);
    return dims;
  };
  Tensor out =
      view_of(*this, ending_in(sizes(), length), ending_in(strides(), strides()[rows] + strides()[columns]),
              length > 0 ? first_row * strides()[rows] + first_column * strides()[columns] : 0);
  return finish_view(op, *this, std::move(out), [=](const Tensor& grad, const autograd::Edge& input) {
    return gradient_from_part(grad, input,
                              [&](const Tensor& whole) { return whole.diagonal(offset, dim1, dim2); });
  });
}

Tensor Tensor::unfold(int64_t dim, int64_t size, int64_t step) const {
  // The function `unfold` is another op, which cuts patches from images.
  Op op("Tensor::unfold", {*this}, {{"dim", Scalar(dim)}, {"size", Scalar(size)}, {"step", Scalar(step)}});
  const int64_t axis = op.wrap_dim(dim, this->dim());
  const int64_t length = sizes().empty() ? 1 : sizes()[axis];
  op.check(step > 0, "the step must be positive, but is {}", step);
  op.check(size >= 0 && size <= length, "a window of size {} does not fit dimension {} of sizes {}", size,
           dim, sizes());
  if (sizes().empty()) return op.done(unsqueeze(0).slice(0, 0, size));
  Dims new_sizes = sizes();
  Dims new_strides = strides();
  new_sizes[axis] = (length - size) / step + 1;
  if (new_sizes[axis] > 1) new_strides[axis] *= step;
  new_sizes.push_back(size);
  new_strides.push_back(strides()[axis]);
  return finish_view(op, *this, view_of(*this, new_sizes, new_strides),
                     [=](const Tensor& grad, const autograd::Edge& input) {
                       if (step >= size) {
                         return gradient_from_part(grad, input, [&](const Tensor& whole) {
                           return whole.unfold(axis, size, step);
                         });
                       }
                       const Tensor positions = arange(length, grad.device()).unfold(0, size, step).flatten();
                       return ramet::index_add(zeros(input.sizes, grad.options()), axis, positions,
                                               grad.movedim(-1, axis + 1).flatten(axis, axis + 1));
                     });
}

std::vector<Tensor> Tensor::split_with_sizes(const std::vector<int64_t>& sizes, int64_t dim) const {
  if (auto later = fusion::defer("split", &Tensor::split_with_sizes, *this, sizes, dim))
    return *std::move(later);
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
  for (const Tensor& part : parts) autograd::link_view(part, *this);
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
