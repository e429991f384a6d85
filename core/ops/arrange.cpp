// Ops that join, pad, repeat or mask tensors.

#include <ramet/core/fusion/defer.h>
#include <ramet/core/op.h>
#include <ramet/core/ops.h>
#include <ramet/core/strides.h>

#include <algorithm>

namespace ramet {
namespace {

/// Images that came channels-last stay so.
MemoryFormat format_of(const Tensor& x) {
  const bool channels_last = !x.is_contiguous() && x.is_contiguous(MemoryFormat::ChannelsLast);
  return channels_last ? MemoryFormat::ChannelsLast : MemoryFormat::Contiguous;
}

/// Where position `i` of a padded axis reads; `i` counts from the start of the unpadded one.
int64_t padded_source(int64_t i, int64_t size, PadMode mode) {
  if (mode == PadMode::Replicate) return std::clamp<int64_t>(i, 0, size - 1);
  if (mode == PadMode::Circular) return (i + size) % size;
  return std::min(std::abs(i), 2 * (size - 1) - std::abs(i));
}

Tensor pad_from_itself(const Op& op, const Tensor& x, int64_t dim, int64_t before, int64_t after,
                       PadMode mode) {
  const int64_t size = x.size(dim);
  const int64_t reach = mode == PadMode::Reflect ? size - 1 : size;
  op.check(size > 0 && (mode == PadMode::Replicate || std::max(before, after) <= reach),
           "a padding of ({}, {}) is too much for dimension {} of sizes {} in this mode", before, after, dim,
           x.sizes());
  std::vector<int64_t> sources;
  for (int64_t i = -before; i < size + after; ++i) sources.push_back(padded_source(i, size, mode));
  return index_select(x, dim, tensor(sources, x.device()));
}

Tensor triangle(std::string_view name, const Tensor& x, int64_t diagonal, bool lower) {
  const Op op(name, {x}, {{"diagonal", Scalar(diagonal)}});
  op.check(x.dim() >= 2, "the tensor needs two dimensions, but has sizes {}", x.sizes());
  const Tensor rows = arange(x.size(-2), x.device()).unsqueeze(1) + diagonal;
  const Tensor columns = arange(x.size(-1), x.device());
  return op.done(masked_fill(x, lower ? columns > rows : columns < rows, 0));
}

}  // namespace

Tensor cat(const std::vector<Tensor>& tensors, int64_t dim) {
  if (auto later = fusion::defer("cat", cat, tensors, dim)) return *std::move(later);
  const std::vector<Operand> inputs(tensors.begin(), tensors.end());
  Op op("cat", inputs, {{"dim", Scalar(dim)}});
  op.check(!tensors.empty(), "there is no tensor to join");
  const Tensor& first = tensors.front();
  op.check(first.dim() > 0, "tensors without dimensions cannot be joined; use stack()");
  dim = op.wrap_dim(dim, first.dim());

  Dims sizes = first.sizes();
  sizes[dim] = 0;
  DType dtype = first.dtype();
  std::vector<int64_t> lengths;
  for (const Tensor& part : tensors) {
    Dims expected = sizes;
    if (part.dim() == first.dim()) expected[dim] = part.size(dim);
    op.check(part.sizes() == expected, "tensor {} has sizes {}, which do not match {} outside dimension {}",
             lengths.size(), part.sizes(), first.sizes(), dim);
    lengths.push_back(part.size(dim));
    sizes[dim] += part.size(dim);
    dtype = promote_types(dtype, part.dtype());
  }

  Tensor out = empty(sizes, {dtype, first.device()}, format_of(first));
  const std::vector<Tensor> places = out.split_with_sizes(lengths, dim);
  for (size_t i = 0; i < tensors.size(); ++i) places[i].copy_(tensors[i].detach());
  if (std::ranges::any_of(tensors, needs_grad<Tensor>)) {
    std::vector<autograd::Edge> edges(tensors.size());
    std::ranges::transform(tensors, edges.begin(), autograd::edge_of);
    const auto node = op.make_node(std::move(edges), 1, [lengths, dim](const Gradients& grads, const Node&) {
      return grads[0].split_with_sizes(lengths, dim);
    });
    node->set_differentiable();
    autograd::set_history(out, node);
  }
  return op.done(std::move(out));
}

Tensor stack(const std::vector<Tensor>& tensors, int64_t dim) {
  const std::vector<Operand> inputs(tensors.begin(), tensors.end());
  const Op op("stack", inputs, {{"dim", Scalar(dim)}});
  op.check(!tensors.empty(), "there is no tensor to join");
  dim = op.wrap_dim(dim, tensors[0].dim() + 1);
  std::vector<Tensor> parts;
  for (const Tensor& part : tensors) {
    op.check(part.sizes() == tensors[0].sizes(), "tensor {} has sizes {}, but the first has {}", parts.size(),
             part.sizes(), tensors[0].sizes());
    parts.push_back(part.unsqueeze(dim));
  }
  return op.done(cat(parts, dim));
}

Tensor pad(const Tensor& x, const Dims& padding, const PadOptions& options) {
  constexpr std::array<std::string_view, 4> kModeNames = {"constant", "reflect", "replicate", "circular"};
  Op op("pad", {x},
        {{"padding", padding},
         {"mode", kModeNames[static_cast<size_t>(options.mode)]},
         {"value", options.value}});
  op.check(padding.size() % 2 == 0 && padding.size() / 2 <= x.sizes().size(),
           "the padding {} must be pairs, at most one for each dimension of sizes {}", padding, x.sizes());
  const auto for_each_pair = [padding, rank = x.dim()](const auto& body) {
    for (size_t i = 0; i < padding.size(); i += 2)
      body(rank - 1 - static_cast<int64_t>(i / 2), padding[i], padding[i + 1]);
  };
  Dims sizes = x.sizes();
  for_each_pair([&](int64_t dim, int64_t before, int64_t after) {
    op.check(sizes[dim] + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0) >= 0,
             "the padding {} crops more than a tensor of sizes {} has", padding, x.sizes());
    sizes[dim] += before + after;
  });

  Tensor out = x;
  if (options.mode != PadMode::Constant) {
    for_each_pair([&](int64_t dim, int64_t before, int64_t after) {
      out = pad_from_itself(op, out, dim, before, after, options.mode);
    });
    return op.done(std::move(out));
  }

  out = empty(sizes, x.options(), format_of(x)).fill_(options.value);
  Tensor from = x.detach();
  Tensor to = out;
  Dims reverse = padding;
  for (int64_t& amount : reverse) amount = -amount;
  for_each_pair([&](int64_t dim, int64_t before, int64_t after) {
    const int64_t kept = x.size(dim) + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
    from = from.narrow(dim, std::max<int64_t>(-before, 0), kept);
    to = to.narrow(dim, std::max<int64_t>(before, 0), kept);
  });
  to.copy_(from);
  if (needs_grad(x))
    op.record_differentiable(
        out, {x}, [reverse](const Tensor& grad, const Node&) { return Gradients{pad(grad, reverse)}; });
  return op.done(std::move(out));
}

Tensor flip(const Tensor& x, const Dims& dims) {
  const Op op("flip", {x}, {{"dims", x.dim() == 0 ? Dims() : dims}});
  Tensor out = x;
  for (const int64_t dim : dims) {
    const int64_t axis = op.wrap_dim(dim, x.dim());
    if (x.dim() > 0) out = index_select(out, dim, arange(x.size(axis) - 1, -1, -1, x.device()));
  }
  return op.done(out.is_same(x) ? x.clone() : out);
}

Tensor Tensor::repeat(const Dims& repeats) const {
  const Op op("repeat", {*this}, {{"repeats", repeats}});
  op.check(repeats.size() >= sizes().size() &&
               std::ranges::all_of(repeats, [](int64_t count) { return count >= 0; }),
           "{} must hold a count for each dimension of sizes {}", repeats, sizes());
  Tensor out = *this;
  while (out.sizes().size() < repeats.size()) out = out.unsqueeze(0);
  for (int64_t axis = 0; axis < out.dim(); ++axis) {
    Dims copies = out.sizes();
    copies.insert(axis, repeats[axis]);
    out = out.unsqueeze(axis).expand(copies).flatten(axis, axis + 1);
  }
  return op.done(out.is_alias_of(*this) || repeats_elements(out) ? out.clone() : out);
}

Tensor tril(const Tensor& x, int64_t diagonal) { return triangle("tril", x, diagonal, /*lower=*/true); }
Tensor triu(const Tensor& x, int64_t diagonal) { return triangle("triu", x, diagonal, /*lower=*/false); }

}  // namespace ramet
