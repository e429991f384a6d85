#pragma once

// The one table of op cases. It drives the gradient checks, the comparison of every precision with float64,
// the shapes on meta, and the comparison with PyTorch.

#include <ramet/core/ops.h>

#include <string>
#include <vector>

namespace ramet::testing {

/// How to make one input.
struct OpInput {
  enum class Kind : uint8_t { Real, Constant, Integer, Mask };

  Kind kind;  // Only `Real` inputs get a gradient.
  Dims sizes;
  double low = -2;
  double high = 2;
};

inline OpInput real(const Dims& sizes, double low = -2, double high = 2) {
  return {OpInput::Kind::Real, sizes, low, high};
}
inline OpInput positive(const Dims& sizes) { return real(sizes, 0.5, 2.5); }
inline OpInput constant(const Dims& sizes, double low = 0.5, double high = 2) {
  return {OpInput::Kind::Constant, sizes, low, high};
}
inline OpInput integers(const Dims& sizes, double low, double high) {
  return {OpInput::Kind::Integer, sizes, low, high};
}
inline OpInput mask(const Dims& sizes) { return {OpInput::Kind::Mask, sizes}; }

using Tensors = std::vector<Tensor>;

struct OpCase {
  std::string code;   // In C++, on inputs named a to e.
  std::string torch;  // The same in Python.
  Tensor (*function)(const Tensor&, const Tensor&, const Tensor&, const Tensor&, const Tensor&);
  std::vector<OpInput> inputs;

  std::string name() const;
  /// Seeded values, with real ones in float64.
  Tensors make_inputs() const;
  Tensor run(Tensors tensors) const;
  bool is_differentiable(size_t input) const { return inputs[input].kind == OpInput::Kind::Real; }
};

/// One expression on several sets of inputs.
struct OpRow {
  const char* code;
  decltype(OpCase::function) function;
  const char* torch;
  std::vector<std::vector<OpInput>> input_sets;
};

std::vector<OpRow> elementwise_rows();
std::vector<OpRow> shape_rows();
std::vector<OpRow> layer_rows();
std::vector<OpRow> attention_rows();
std::vector<OpRow> resizing_rows();
std::vector<OpRow> transformer_rows();
std::vector<OpRow> view_rows();
std::vector<OpRow> ordering_rows();
std::vector<OpRow> composed_rows();
std::vector<OpRow> volume_rows();
std::vector<OpRow> recurrent_rows();
const std::vector<OpCase>& op_cases();

/// An op's output, and the gradients of `sum(output * output_grad)`; undefined for inputs that have none.
struct OpResult {
  Tensor output;
  Tensor output_grad;
  Tensors input_grads;
};
OpResult run_with_gradients(const OpCase& op, const Tensors& inputs);

}  // namespace ramet::testing

/// The first two fields of an `OpRow`.
#define OP(...)                                                              \
  #__VA_ARGS__,                                                              \
      []([[maybe_unused]] const Tensor& a, [[maybe_unused]] const Tensor& b, \
         [[maybe_unused]] const Tensor& c, [[maybe_unused]] const Tensor& d, \
         [[maybe_unused]] const Tensor& e) -> Tensor { return __VA_ARGS__; }
