#pragma once

// What a forward did, as a list of ops on values that never change.

#include <ramet/onnx/export.h>
#include <ramet/onnx/number.h>

namespace ramet::onnx {

struct Value {
  DType dtype;
  Numbers sizes;
  /// The elements, if they are known: of a weight, or of a tensor that the forward made on the host.
  Tensor constant = {};
  /// Of a weight.
  std::string name = {};
};

/// A value, a number or, for an absent input, neither.
struct Argument {
  std::optional<size_t> value = {};
  std::optional<Number> number = {};
};

struct Attribute {
  std::string name;
  Numbers numbers = {};
  std::string text = {};
};

struct Step {
  std::string op;
  std::vector<Argument> inputs = {};
  std::vector<Attribute> attributes = {};
  std::vector<size_t> outputs = {};
  /// To which the inputs promote.
  DType common_dtype = kFloat32;
};

struct Trace {
  /// The inputs come first.
  std::vector<Value> values;
  std::vector<Step> steps;
  std::vector<size_t> outputs;

  /// For messages: the op, and the last weight that was read up to there.
  std::string describe(size_t step) const;
  /// Adds the numbers of a trace that followed this one.
  void merge(const Trace& other);
};

/// A trace differs from the one that it follows in more than its numbers.
class Divergence : public Error {
 public:
  using Error::Error;
};

/// Runs `forward` on a float32 copy of `model` on `meta`, in eval mode. `inputs` are on `meta`. A
/// `Divergence` from `leader` stops the forward at once, before it can index the parts of a split that it
/// does not expect.
Trace trace_forward(const nn::Module& model, const detail::OnnxForward& forward,
                    const std::vector<Tensor>& inputs, const Trace* leader);

}  // namespace ramet::onnx
