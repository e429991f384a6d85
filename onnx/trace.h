#pragma once

// What a forward did, as a list of ops on values that never change.

#include <ramet/nn/detail/tree.h>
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
  /// All its numbers, in one block. Many small ones that outlived each probe would fragment the heap.
  Samples samples() const;
  /// Adds the `samples` of the traces that followed this one.
  void merge(const std::vector<Samples>& followers);
};

/// A trace differs from the one that it follows in more than its numbers.
class Divergence : public Error {
 public:
  using Error::Error;
};

/// A float32 copy of a model on `meta`, in eval mode.
class StandIn {
 public:
  explicit StandIn(const nn::Module& model);

  /// `inputs` are on `meta`. A `Divergence` from `leader` stops the forward at once, before it can index the
  /// parts of a split that it does not expect.
  Trace trace(const detail::OnnxForward& forward, const std::vector<Tensor>& inputs, const Trace* leader);

 private:
  std::vector<nn::MemberTensor> weights_;
  std::shared_ptr<nn::Module> copy_;
  std::vector<nn::MemberTensor> tensors_;  // The copy's, in the order of `weights_`.
};

}  // namespace ramet::onnx
