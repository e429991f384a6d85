// Ops that repeat or rotate the entries of a dimension.

#include <ramet/core/ops.h>
#include <ramet/core/ops/ordering_support.h>

namespace ramet {
namespace {

/// The most repeats of each element whose total can still be counted.
int64_t most_repeats(const Tensor& x, int64_t dim) {
  return std::numeric_limits<int64_t>::max() / std::max({x.numel(), x.size(dim), int64_t{1}});
}

Tensor repeated_evenly(const Op& op, const Tensor& x, int64_t dim, Scalar repeats) {
  op.check(repeats.dtype() == kInt64, "the count must be an integer");
  const auto count = repeats.to<int64_t>();
  op.check(count >= 0 && count <= most_repeats(x, dim), "the count cannot be {}", count);
  if (count == 1) return x.clone();
  Dims sizes = x.sizes();
  const Dims copies{sizes.slice(0, dim + 1).product(), count, sizes.slice(dim + 1).product()};
  sizes[dim] *= count;
  const Tensor entries = x.contiguous().view({copies[0], 1, copies[2]});
  // A few long copies are faster than many that are only `count` elements long.
  constexpr int64_t kFewCopies = 4;
  if (copies[2] == 1 && count > 0 && count <= kFewCopies)
    return cat(std::vector<Tensor>(count, entries), 1).view(sizes);
  return entries.expand(copies).contiguous().view(sizes);
}

Tensor repeated_by_counts(const Op& op, const Tensor& x, int64_t dim, const Tensor& repeats) {
  const int64_t entries = x.size(dim);
  op.check(!repeats.is_floating_point() && repeats.dtype() != kBool,
           "the counts must have an integer dtype, but have {}", repeats.dtype());
  op.check(repeats.dim() <= 1 && (repeats.numel() == 1 || repeats.numel() == entries),
           "there must be one count, or one for each of the {} entries, but the counts have sizes {}",
           entries, repeats.sizes());
  const Tensor counts = repeats.to(kInt64).expand(entries).unsqueeze(0);
  reject_faults(op, logical_or(counts<0, counts> most_repeats(x, dim)), "a count is negative or too large");
  const int64_t total = size_from_values(op, sum(counts), {entries, "each count is 1"});
  const Tensor sources = intervals_of(arange(total, counts.options()).unsqueeze(0), cumsum(counts, 1));
  return index_select(x, dim, sources.squeeze(0));
}

Tensor rolled_along(const Tensor& x, int64_t dim, int64_t shift) {
  const int64_t size = x.size(dim);
  const int64_t wrapped = size == 0 ? 0 : (shift % size + size) % size;
  return cat({x.narrow(dim, size - wrapped, wrapped), x.narrow(dim, 0, size - wrapped)}, dim);
}

}  // namespace

Tensor repeat_interleave(const Tensor& x, const Operand& repeats, std::optional<int64_t> dim) {
  const Op op("repeat_interleave", {x, repeats}, {{"dims", dim ? Dims(*dim) : Dims()}});
  const Tensor input = dim && x.dim() > 0 ? x : x.contiguous().view(x.numel());
  const int64_t axis = op.wrap_dim(dim.value_or(0), input.dim());
  return op.done(repeats.tensor() != nullptr ? repeated_by_counts(op, input, axis, *repeats.tensor())
                                             : repeated_evenly(op, input, axis, repeats.number()));
}

Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims) {
  const Op op("roll", {x}, {{"shifts", shifts}, {"dims", dims}});
  op.check(shifts.size() == std::max<size_t>(dims.size(), 1),
           "there must be a shift for each of the dimensions {}, or one without any, but the shifts are {}",
           dims, shifts);
  if (dims.empty())
    return op.done(rolled_along(x.contiguous().view(x.numel()), 0, shifts[0]).view(x.sizes()));
  op.check(x.dim() > 0, "the tensor has no dimensions");
  Tensor out = x;
  for (size_t i = 0; i < dims.size(); ++i) out = rolled_along(out, op.wrap_dim(dims[i], x.dim()), shifts[i]);
  return op.done(std::move(out));
}

Tensor Tensor::repeat_interleave(const Operand& repeats, std::optional<int64_t> dim) const {
  return ramet::repeat_interleave(*this, repeats, dim);
}
Tensor Tensor::roll(const Dims& shifts, const Dims& dims) const { return ramet::roll(*this, shifts, dims); }

}  // namespace ramet
