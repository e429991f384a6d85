// Writes every case of the op table, with its float64 results, for tests/python/test_ops.py.

#include <fmt/format.h>
#include <ramet/io/safetensors.h>

#include "core/op_table.h"

int main(int argc, char** argv) {
  using namespace ramet;
  if (argc != 2) return 2;
  io::Safetensors file;
  int number = 0;
  for (const testing::OpCase& op : testing::op_cases()) {
    const auto keep = [&](std::string_view role, const Tensor& tensor) {
      if (tensor.defined()) file.tensors.push_back({fmt::format("{}/{}", number, role), tensor.detach()});
    };
    const testing::Tensors inputs = op.make_inputs();
    const testing::OpResult result = run_with_gradients(op, inputs);
    keep("ours", result.output);
    keep("output_grad", result.output_grad);
    std::string differentiable;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto letter = static_cast<char>('a' + i);
      keep({&letter, 1}, inputs[i]);
      keep(fmt::format("{}.grad", letter), result.input_grads[i]);
      if (op.is_differentiable(i)) differentiable += letter;
    }
    file.metadata[std::to_string(number++)] = fmt::format("{}\n{}\n{}", op.name(), op.torch, differentiable);
  }
  io::write_safetensors(argv[1], file.tensors, file.metadata);
  return 0;
}
