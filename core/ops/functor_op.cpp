#include <ramet/core/compressed.h>
#include <ramet/core/ops/copy.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/ops/functor_formulas.h>
#include <ramet/core/ops/functor_op.h>
#include <ramet/core/strides.h>

namespace ramet {
namespace {

using functors::Part;
using functors::Reads;
using kernels::compute_dtype;

int kind_of(DType dtype) { return is_floating_point(dtype) ? 2 : static_cast<int>(dtype != kBool); }

DType dtype_for(const FunctorInfo& functor, std::span<const Operand> inputs) {
  const DType dtype = result_dtype(inputs);
  return functor.integers == functors::Integers::BecomeFloat && !is_floating_point(dtype) ? kFloat32 : dtype;
}

void launch(const Tensor& out, const FunctorInfo& functor, std::span<const Operand> inputs,
            const FunctorConstants& constants, DType dtype) {
  if (functor.integers == functors::Integers::Unchanged && !is_floating_point(dtype)) {
    kernels::copy(out.device(), out, *inputs[0].tensor());
  } else {
    kernels::elementwise(out, inputs, {functor.index, Part::Value, compute_dtype(dtype), constants});
  }
}

/// Launches one of a functor's derivatives; `inputs` starts with the gradient. The result is laid out like
/// the saved tensors, whose producer receives it.
Tensor derivative(const FunctorInfo& functor, Part part, std::span<const Operand> inputs,
                  const FunctorConstants& constants) {
  if (is_grad_enabled()) return derivative_in_ops(functor.index, part, inputs, constants);
  const Tensor& grad = *inputs[0].tensor();
  const Tensor* like = &grad;
  for (const Operand& saved : inputs.subspan(1)) {
    if (saved.tensor() != nullptr && saved.tensor()->sizes() == grad.sizes()) like = saved.tensor();
  }
  Tensor out = empty_strided(grad.sizes(), dense_strides_like(*like), grad.options());
  kernels::elementwise(out, inputs, {functor.index, part, compute_dtype(grad.dtype()), constants});
  return out;
}

const Tensor& tensor_or_undefined(const Operand& operand) {
  static const Tensor undefined;
  return operand.tensor() != nullptr ? *operand.tensor() : undefined;
}

/// An input or the output as a backward keeps it.
class SavedOperand {
 public:
  SavedOperand(Op& op, const Operand& operand, bool needed) : number_(operand.number()) {
    if (needed && operand.tensor() != nullptr) tensor_ = op.save(*operand.tensor());
  }

  /// Undefined for a number.
  const Tensor& tensor() const { return tensor_.get(); }
  Operand operand(const Tensor& tensor) const {
    return tensor.defined() ? Operand(tensor) : Operand(number_);
  }

 private:
  Saved tensor_;
  Scalar number_;
};

void record_unary(Op& op, const Tensor& out, const FunctorInfo& functor, const Tensor& x,
                  const FunctorConstants& constants) {
  SavedOperand saved(op, functor.left_reads == functors::kOutput ? out : x,
                     functor.left_reads != functors::kNothing);
  op.record_differentiable(out, {x}, [=, saved = std::move(saved)](const Tensor& grad, const Node& node) {
    const Tensor read =
        functor.left_reads == functors::kOutput ? node.output(saved.tensor()) : node.input(0, saved.tensor());
    return Gradients{
        derivative(functor, Part::Left, std::array{Operand(grad), saved.operand(read)}, constants)};
  });
}

void record_binary(Op& op, const Tensor& out, const FunctorInfo& functor, const Operand& a, const Operand& b,
                   const FunctorConstants& constants) {
  const Tensor& left = tensor_or_undefined(a);
  const Tensor& right = tensor_or_undefined(b);
  const int reads =
      (left.requires_grad() ? functor.left_reads : 0) | (right.requires_grad() ? functor.right_reads : 0);
  SavedOperand saved_a(op, a, (reads & functors::kLeft) != 0);
  SavedOperand saved_b(op, b, (reads & functors::kRight) != 0);
  op.record_differentiable(
      out, {left, right},
      [=, saved_a = std::move(saved_a), saved_b = std::move(saved_b)](const Tensor& grad, const Node& node) {
        const auto side = [&](Part part, Reads side_reads) {
          // A sum passes its gradient on as it is, which spares residual networks two copies a block.
          const bool unscaled = part == Part::Left || constants.first.to<double>() == 1;
          if (functor.index == info_of<functors::Add>().index && unscaled) return grad;
          const Tensor first =
              (side_reads & functors::kLeft) != 0 ? node.input(0, saved_a.tensor()) : Tensor();
          const Tensor second =
              (side_reads & functors::kRight) != 0 ? node.input(1, saved_b.tensor()) : Tensor();
          return derivative(functor, part,
                            std::array{Operand(grad), saved_a.operand(first), saved_b.operand(second)},
                            constants);
        };
        return Gradients{node.needs(0) ? side(Part::Left, functor.left_reads) : Tensor(),
                         node.needs(1) ? side(Part::Right, functor.right_reads) : Tensor()};
      });
}

}  // namespace

DType result_dtype(std::span<const Operand> inputs) {
  // By weight: numbers, tensors without dimensions, other tensors.
  std::array<std::optional<DType>, 3> by_weight;
  for (const Operand& input : inputs) {
    const Tensor* tensor = input.tensor();
    DType dtype = tensor != nullptr ? tensor->dtype() : input.number().dtype();
    if (tensor == nullptr && is_floating_point(dtype)) dtype = kFloat32;
    std::optional<DType>& slot =
        by_weight[tensor == nullptr ? 0 : 1 + static_cast<size_t>(tensor->dim() > 0)];
    slot = promote_types(slot.value_or(dtype), dtype);
  }
  DType result = kBool;
  for (const std::optional<DType>& dtype : by_weight) {
    if (dtype && kind_of(*dtype) >= kind_of(result)) result = *dtype;
  }
  return result;
}

Tensor empty_result(const Op& op, std::span<const Operand> inputs, DType dtype) {
  Dims sizes;
  std::optional<Device> device;
  for (const Operand& input : inputs) {
    if (input.tensor() == nullptr) continue;
    sizes = op.broadcast(sizes, input.tensor()->sizes());
    device = input.tensor()->device();
  }
  if (!device) op.fail("at least one argument must be a tensor");
  for (const Operand& input : inputs) {
    const Tensor* tensor = input.tensor();
    if (tensor != nullptr && tensor->sizes() == sizes && !repeats_elements(*tensor)) {
      return empty_strided(sizes, dense_strides_like(*tensor), {dtype, *device});
    }
  }
  return empty_strided(sizes, dense_strides(sizes), {dtype, *device});
}

Tensor apply_functor(Op& op, const FunctorInfo& functor, std::span<const Operand> inputs,
                     const FunctorConstants& constants) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].tensor() == nullptr || !is_compressed(*inputs[i].tensor())) continue;
    const Tensor plain = decompressed(*inputs[i].tensor());
    std::vector<Operand> replaced(inputs.begin(), inputs.end());
    replaced[i] = plain;
    return apply_functor(op, functor, replaced, constants);
  }
  const DType dtype = dtype_for(functor, inputs);
  Tensor out = empty_result(op, inputs, dtype);
  launch(out, functor, inputs, constants, dtype);
  if (functor.differentiable &&
      needs_grad(tensor_or_undefined(inputs.front()), tensor_or_undefined(inputs.back()))) {
    if (inputs.size() == 1) {
      record_unary(op, out, functor, *inputs[0].tensor(), constants);
    } else {
      record_binary(op, out, functor, inputs[0], inputs[1], constants);
    }
  }
  return out;
}

const Tensor& apply_functor_in_place(Op& op, const FunctorInfo& functor, const Tensor& self,
                                     const Operand* other, const FunctorConstants& constants) {
  std::array<Operand, 2> both = {self, other != nullptr ? *other : Operand(0)};
  const std::span<const Operand> inputs(both.data(), other != nullptr ? 2 : 1);
  const Tensor& second = tensor_or_undefined(both[1]);
  const DType dtype = dtype_for(functor, inputs);
  op.check(kind_of(dtype) <= kind_of(self.dtype()), "the result is {}, which a tensor of {} cannot hold",
           dtype, self.dtype());
  if (second.defined()) {
    op.check(op.broadcast(self.sizes(), second.sizes()) == self.sizes(),
             "a tensor of sizes {} does not fit into one of sizes {}", second.sizes(), self.sizes());
  }

  Tensor separate;  // Stands in for a second input that the write would change.
  return op.in_place(
      self, second.requires_grad(),
      [&] {
        if (second.defined()) both[1] = separate = safe_to_read(decompressed(second), self);
        launch(self, functor, inputs, constants, dtype);
      },
      [&](const Tensor& old) {
        both[0] = old;
        if (second.defined() && second.is_alias_of(self)) both[1] = separate = second.clone();
        return apply_functor(op, functor, inputs, constants);
      });
}

}  // namespace ramet
