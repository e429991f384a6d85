#include <ramet/core/autograd/view_nodes.h>
#include <ramet/core/compressed.h>
#include <ramet/core/fusion/defer.h>
#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/op.h>
#include <ramet/core/ops/copy.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/ops/value_range.h>
#include <ramet/core/strides.h>

namespace ramet {
namespace {

void copy_elements(const Op& op, const Tensor& out, const Tensor& source) {
  op.check(out.is_meta() || !source.is_meta(), "a tensor on meta has no values to copy to {}", out.device());
  if (is_compressed(out)) return write_compressed(out, source);
  if (is_compressed(source)) return read_compressed(out, source);
  // Only an accelerator's back end can reach both its own memory and the host's.
  kernels::copy(out.is_cpu() && !source.is_cpu() ? source.device() : out.device(), out, source);
}

Tensor copy_into_new(const Op& op, const Tensor& source, const Dims& strides, const TensorOptions& options) {
  Tensor out = empty_strided(source.sizes(), strides, options);
  copy_elements(op, out, source);
  if (needs_grad(source) && out.is_floating_point()) {
    autograd::set_history(out, std::make_shared<CopyBackward>(source, Tensor()));
  }
  return op.done(std::move(out));
}

/// One past the last element, counted from the start of the storage.
int64_t end_offset(const Tensor& tensor) {
  return tensor.storage_offset() + autograd::memory_span(tensor.sizes(), tensor.strides());
}

}  // namespace

CopyBackward::CopyBackward(const Tensor& source, const Tensor& overwritten)
    : Node("CopyBackward", {autograd::edge_of(source), autograd::edge_of(overwritten)}),
      source_options_(source.options()) {
  set_differentiable();
}

Gradients CopyBackward::apply(Gradients& grads) {
  const Tensor& grad = grads[0];
  return {needs(0) ? grad.to(source_options_.device(), source_options_.dtype()) : Tensor(),
          needs(1) ? zeros(grad.sizes(), {grad.dtype(), grad.device()}) : Tensor()};
}

Tensor safe_to_read(const Tensor& input, const Tensor& out) {
  if (!input.is_alias_of(out)) return input;
  const bool in_step = input.storage_offset() == out.storage_offset() &&
                       same_strides(out.sizes(), broadcast_strides(input, out.sizes()), out.strides());
  const bool apart = end_offset(input) <= out.storage_offset() || end_offset(out) <= input.storage_offset();
  return in_step || apart ? input : input.detach().clone();
}

Tensor Tensor::to(const TensorOptions& options, bool copy) const {
  const TensorOptions target(options.has_dtype() ? options.dtype() : dtype(),
                             options.has_device() ? options.device() : device());
  RAMET_CHECK(options.layout() == kStrided || is_sparse(), "to: it keeps the layout; use to_sparse()");
  if (!copy && target.dtype() == dtype() && target.device() == device()) return *this;
  if (target.device() == device()) {
    const auto again = [](const Tensor& x, DType wanted) { return x.to(wanted, /*copy=*/true); };
    if (auto later = fusion::defer("to", again, *this, target.dtype())) return *std::move(later);
  }

  const Op op("to", {*this}, {{"dtype", dtype_name(target.dtype())}}, Op::kSparseToo);
  if (!is_sparse()) return copy_into_new(op, *this, dense_strides_like(*this), target);
  return op.done(make_sparse({.indices = indices().to(target.device(), copy),
                              .values = values().to(target, /*copy=*/true),
                              .coalesced = is_coalesced()},
                             sizes()));
}

Tensor Tensor::contiguous(MemoryFormat format) const {
  if (auto later = fusion::defer("contiguous", &Tensor::contiguous, *this, format)) return *std::move(later);
  if (is_contiguous(format) && !is_compressed(*this)) return *this;
  const Op op("contiguous", {*this});
  return copy_into_new(op, *this, dense_strides(sizes(), format), options());
}

const Tensor& Tensor::copy_(const Tensor& source) const {
  const Op op("copy_", {*this, source}, {}, Op::kAnyDevices);
  op.check(op.broadcast(sizes(), source.sizes()) == sizes(),
           "a tensor of sizes {} does not fit into one of sizes {}", source.sizes(), sizes());
  const bool followed = op.begin_write(*this, source.requires_grad());
  copy_elements(op, *this, safe_to_read(source, *this));
  mark_written(*this);
  if (followed) op.rewrite_history(*this, std::make_shared<CopyBackward>(source, *this));
  op.report({this, 1});
  return *this;
}

const Tensor& Tensor::fill_(Scalar value) const {
  const Op op("fill_", {*this}, {{"value", value}}, Op::kSparseToo);
  check_fits(op.name(), value, dtype());
  return op.in_place(
      *this, /*others_need_grad=*/false,
      [&] {
        if (!is_sparse()) return kernels::fill(*this, value);
        op.check(value.to<double>() == 0, "a sparse tensor can only be filled with zeros");
        set_data(make_sparse({indices().slice(1, 0, 0), values().slice(0, 0, 0), true}, sizes()));
      },
      [&](const Tensor& old) { return old.copy_(full({}, value, options())); });
}

}  // namespace ramet
