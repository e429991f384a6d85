#include "core/op_table.h"

#include <ramet/core/random.h>

namespace ramet::testing {

std::string OpCase::name() const {
  std::string text = code + " on";
  for (const OpInput& input : inputs) text.append(" ").append(input.sizes.str());
  return text;
}

Tensors OpCase::make_inputs() const {
  manual_seed(derive_key(0, name()));
  Tensors tensors;
  for (const OpInput& input : inputs) {
    const Tensor values = empty(input.sizes, kFloat64).uniform_(input.low, input.high);
    switch (input.kind) {
      case OpInput::Kind::Integer: tensors.push_back(floor(values).to(kInt64)); break;
      case OpInput::Kind::Mask: tensors.push_back(values > 0); break;
      default: tensors.push_back(values);
    }
  }
  return tensors;
}

Tensor OpCase::run(Tensors tensors) const {
  tensors.resize(5);
  manual_seed(1);
  return function(tensors[0], tensors[1], tensors[2], tensors[3], tensors[4]);
}

const std::vector<OpCase>& op_cases() {
  static const std::vector<OpCase> cases = [] {
    std::vector<OpCase> all;
    for (const auto& rows : {elementwise_rows(), shape_rows(), layer_rows(), attention_rows(),
                             resizing_rows(), transformer_rows(), view_rows(), ordering_rows(),
                             composed_rows(), volume_rows(), recurrent_rows()}) {
      for (const OpRow& row : rows) {
        for (const auto& inputs : row.input_sets) all.push_back({row.code, row.torch, row.function, inputs});
      }
    }
    return all;
  }();
  return cases;
}

OpResult run_with_gradients(const OpCase& op, const Tensors& inputs) {
  Tensors leaves;
  for (size_t i = 0; i < inputs.size(); ++i)
    leaves.push_back(inputs[i].detach().set_requires_grad(op.is_differentiable(i)));
  OpResult result;
  result.output = op.run(leaves);
  if (result.output.requires_grad()) {
    manual_seed(2);
    // Sixteenths, which every dtype holds exactly.
    result.output_grad = (randint(1, 32, result.output.sizes()) / 16).to(result.output.options());
    result.output.backward(result.output_grad);
  }
  for (const Tensor& leaf : leaves)
    result.input_grads.push_back(leaf.grad().defined() ? leaf.grad().to_dense() : Tensor());
  return result;
}

}  // namespace ramet::testing
