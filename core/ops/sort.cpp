#include <ramet/core/ops.h>
#include <ramet/core/ops/ordering_support.h>
#include <ramet/core/ops/precision.h>

namespace ramet {
namespace {

/// The first `count` elements, or all, of a stable sort along one dimension.
class SortedLines {
 public:
  SortedLines(const Op& op, const Tensor& x, int64_t dim, bool descending, std::optional<int64_t> count = {})
      : dim_(op.wrap_dim(dim, x.dim())), has_dims_(x.dim() > 0) {
    const Tensor lines = (has_dims_ ? x.transpose(dim_, -1) : x.unsqueeze(0)).contiguous();
    const int64_t length = lines.size(-1);
    const int64_t kept = count.value_or(length);
    op.check(kept >= 0 && kept <= length, "k is {}, but dimension {} of sizes {} has {} elements", kept, dim_,
             x.sizes(), length);
    op.check(has_dims_ || kept == 1, "a tensor without dimensions cannot give 0 elements");
    sizes_ = lines.sizes();
    sizes_.back() = kept;
    rows_ = lines.view({sizes_.slice(0, sizes_.size() - 1).product(), length});
    positions_ = empty({rows_.size(0), kept}, {kInt64, x.device()});
    kernels::sort_rows(positions_, widened(rows_.detach()), descending);
  }

  Tensor indices() const { return in_given_form(positions_); }

  /// Reports both to the observer.
  ValuesAndIndices values_and_indices(Op& op) const {
    ValuesAndIndices sorted{in_given_form(taken_at(op, rows_, positions_)), indices()};
    op.report(std::array{sorted.values, sorted.indices});
    return sorted;
  }

 private:
  Tensor in_given_form(const Tensor& rows) const {
    return has_dims_ ? rows.view(sizes_).transpose(dim_, -1).contiguous() : rows.view(Dims());
  }

  int64_t dim_;
  bool has_dims_;
  Dims sizes_;  // Of the result, with `dim_` last.
  Tensor rows_;
  Tensor positions_;
};

}  // namespace

ValuesAndIndices sort(const Tensor& x, int64_t dim, bool descending) {
  Op op("sort", {x}, {{"dim", Scalar(dim)}, {"descending", Scalar(descending)}});
  return SortedLines(op, x, dim, descending).values_and_indices(op);
}

Tensor argsort(const Tensor& x, int64_t dim, bool descending) {
  const Op op("argsort", {x}, {{"dim", Scalar(dim)}, {"descending", Scalar(descending)}});
  return op.done(SortedLines(op, x.detach(), dim, descending).indices());
}

ValuesAndIndices topk(const Tensor& x, int64_t k, int64_t dim, bool largest, bool /*sorted*/) {
  Op op("topk", {x}, {{"k", Scalar(k)}, {"dim", Scalar(dim)}, {"largest", Scalar(largest)}});
  return SortedLines(op, x, dim, largest, k).values_and_indices(op);
}

ValuesAndIndices Tensor::sort(int64_t dim, bool descending) const {
  return ramet::sort(*this, dim, descending);
}
Tensor Tensor::argsort(int64_t dim, bool descending) const { return ramet::argsort(*this, dim, descending); }
ValuesAndIndices Tensor::topk(int64_t k, int64_t dim, bool largest, bool sorted) const {
  return ramet::topk(*this, k, dim, largest, sorted);
}

}  // namespace ramet
