#include <ramet/core/autograd/second_order.h>
#include <ramet/core/kernels/indexing.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/ops/ordering_support.h>
#include <ramet/core/runtime/assumed_sizes.h>

#include <cstring>

namespace ramet {
namespace {

Tensor take_from_rows(const Tensor& rows, const Tensor& positions) {
  Tensor out = empty(positions.sizes(), rows.options());
  kernels::take_distinct(out, rows.detach().contiguous(), positions);
  return out;
}

Tensor put_into_zeros(const Dims& sizes, const Tensor& source, const Tensor& positions) {
  Tensor out = zeros(sizes, source.options());
  kernels::put_distinct(out, source.contiguous(), positions);
  return out;
}

}  // namespace

Tensor taken_at(Op& op, const Tensor& rows, const Tensor& positions) {
  Tensor out = take_from_rows(rows, positions);
  if (needs_grad(rows)) {
    op.record_differentiable(out, {rows}, [saved = op.save(positions)](const Tensor& grad, const Node& node) {
      return Gradients{autograd::apply_linear_map(
          node.name(), grad,
          [saved, sizes = node.edges()[0].sizes](const Tensor& x) {
            return put_into_zeros(sizes, x, saved.get());
          },
          [saved](const Tensor& x) { return take_from_rows(x, saved.get()); })};
    });
  }
  return out;
}

Tensor intervals_of(const Tensor& values, const Tensor& ends) {
  Tensor found = empty(values.sizes(), values.options());
  kernels::find_intervals(found, ends.contiguous(), values.contiguous());
  return found;
}

void reject_faults(const Op& op, const Tensor& faults, std::string_view complaint) {
  const Tensor flags = faults.contiguous();
  if (flags.is_cpu() && (flags.numel() == 0 || std::memchr(flags.data_ptr(), 1, flags.numel()) == nullptr))
    return;
  kernels::check_indices(flags.to(kInt64),
                         {.op = op.name(), .noun = "flag", .size = 1, .complaint = complaint});
}

int64_t size_from_values(const Op& op, const Tensor& size, const AssumedSize& assumed) {
  if (!size.is_meta()) return kernels::read_size(size, op.name());
  op.check(AssumedSizesGuard::allows(op.name(), assumed.as_if),
           "the size of its result depends on values, and a tensor on meta has none");
  return assumed.size;
}

}  // namespace ramet
