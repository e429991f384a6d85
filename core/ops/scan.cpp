// Running sums and products, and the differences that undo the sums.

#include <ramet/core/kernels/ordering.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/precision.h>

namespace ramet {
namespace {

/// Moves the elements of [outer, extent, inner] one place along the scan, with `first` in the gap.
Tensor shifted_along_scan(const Tensor& x, bool reverse, Scalar first) {
  const int64_t ahead = reverse ? -1 : 1;
  return pad(x, {0, 0, ahead, -ahead}, {.value = first});
}

Tensor scan_of_gradient(const Tensor& factors, const Tensor& grad, bool reverse);

/// `kernels::scan` of [outer, extent, inner]. Its gradient is the same recurrence in the other direction,
/// which divides by nothing, and so holds at zeros and for derivatives of any order.
Tensor record_scan(Op& op, const Tensor& factors, const Tensor& terms, bool reverse) {
  const Tensor& given = terms.defined() ? terms : factors;
  const auto dense = [](const Tensor& x) { return x.defined() ? x.detach().contiguous() : x; };
  Tensor out = empty(given.sizes(), given.options());
  kernels::scan(out, dense(factors), dense(terms), {out.size(0), out.size(1), out.size(2)}, reverse);
  if (!needs_grad(factors, terms)) return out;
  if (!factors.defined()) {
    op.record_differentiable(out, {terms}, [reverse](const Tensor& grad, const Node&) {
      return Gradients{scan_of_gradient({}, grad, !reverse)};
    });
    return out;
  }
  op.record_differentiable(
      out, {factors, terms},
      [reverse, start = terms.defined() ? 0 : 1, input = op.save(factors), result = op.save(out)](
          const Tensor& grad, const Node& node) {
        const Tensor later =
            scan_of_gradient(shifted_along_scan(node.input(0, input.get()), !reverse, 0), grad, !reverse);
        const Tensor before = shifted_along_scan(node.output(result.get()), reverse, start);
        // What comes after a zero may overflow, and still counts for nothing.
        const Tensor counted = masked_fill(later, logical_and(before == 0, isinf(later)), 0);
        return Gradients{counted * before, node.needs(1) ? later : Tensor()};
      });
  return out;
}

Tensor scan_of_gradient(const Tensor& factors, const Tensor& grad, bool reverse) {
  Op op("scan", {grad, factors}, {{"reverse", Scalar(reverse)}});
  return op.done(record_scan(op, factors, grad, reverse));
}

Tensor running_totals(std::string_view name, const Tensor& x, int64_t dim, bool multiplies) {
  Op op(name, {x}, {{"dim", Scalar(dim)}});
  const auto axis = static_cast<size_t>(op.wrap_dim(dim, x.dim()));
  const Tensor wide = widened(x).contiguous();
  const DType dtype = is_autocast_enabled() || !x.is_floating_point() ? wide.dtype() : x.dtype();
  if (x.numel() <= 1) return op.done(wide.to(dtype, /*copy=*/true));
  const Dims& sizes = x.sizes();
  const Tensor lines = wide.view({sizes.slice(0, axis).product(), sizes[axis], -1});
  const Tensor totals =
      record_scan(op, multiplies ? lines : Tensor(), multiplies ? Tensor() : lines, /*reverse=*/false);
  return op.done(totals.view(sizes).to(dtype));
}

}  // namespace

Tensor cumsum(const Tensor& x, int64_t dim) { return running_totals("cumsum", x, dim, /*multiplies=*/false); }
Tensor cumprod(const Tensor& x, int64_t dim) {
  return running_totals("cumprod", x, dim, /*multiplies=*/true);
}

Tensor diff(const Tensor& x, int64_t n, int64_t dim) {
  const Op op("diff", {x}, {{"n", Scalar(n)}, {"dim", Scalar(dim)}});
  op.check(x.dim() > 0, "the tensor has no dimensions");
  op.check(n >= 0, "the order cannot be {}", n);
  dim = op.wrap_dim(dim, x.dim());
  Tensor out = x;
  for (int64_t order = 0; order < n && out.size(dim) > 0; ++order) {
    const Tensor later = out.narrow(dim, 1, out.size(dim) - 1);
    const Tensor earlier = out.narrow(dim, 0, out.size(dim) - 1);
    out = x.dtype() == kBool ? logical_xor(later, earlier) : later - earlier;
  }
  return op.done(out.is_same(x) ? x.clone() : out);
}

Tensor Tensor::cumsum(int64_t dim) const { return ramet::cumsum(*this, dim); }
Tensor Tensor::cumprod(int64_t dim) const { return ramet::cumprod(*this, dim); }
Tensor Tensor::diff(int64_t n, int64_t dim) const { return ramet::diff(*this, n, dim); }

}  // namespace ramet
