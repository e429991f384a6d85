#pragma once

// An ONNX graph under construction, with operators that let a mapping read like a formula.

#include <ramet/io/proto/onnx.h>

#include <set>

namespace ramet::onnx {

class Graph;
using Attributes = std::vector<io::OnnxAttribute>;
using Integers = std::vector<int64_t>;

/// A tensor of the graph. The default stands for an absent optional input.
struct Wire {
  Graph* graph = nullptr;
  std::string name = {};
  DType dtype = kFloat32;

  /// A constant of this dtype, without dimensions.
  Wire scalar(Scalar value) const;
  Wire to(DType wanted) const;
  Wire unsqueeze(const Integers& axes) const;
  Wire squeeze(const Integers& axes) const;
  Wire transpose(int64_t rank, int64_t first, int64_t second) const;
  /// Applies `type`, such as "ReduceSum", over all dimensions if there are no `axes`.
  Wire reduce(std::string_view type, const Integers& axes, bool keepdim) const;
};
using Wires = std::vector<Wire>;

/// A node whose result has the dtype of its first input.
Wire node(std::string_view type, const Wires& inputs, const Attributes& attributes = {});
/// A node whose result is bool.
Wire predicate(std::string_view type, const Wires& inputs);
Wire where(const Wire& condition, const Wire& if_true, const Wire& if_false);

Wire operator+(const Wire& a, const Wire& b);
Wire operator-(const Wire& a, const Wire& b);
Wire operator*(const Wire& a, const Wire& b);
Wire operator/(const Wire& a, const Wire& b);
// These add no node for a neutral number.
Wire operator+(const Wire& a, Scalar b);
Wire operator*(const Wire& a, Scalar b);

/// Equal nodes and equal small constants are made once.
class Graph {
 public:
  /// `ports` are the names of the inputs and outputs, which nothing else then takes.
  explicit Graph(std::set<std::string> ports) : names_(std::move(ports)) {}

  Wires add(std::string_view type, const Wires& inputs, const Attributes& attributes, DType dtype,
            size_t outputs = 1);
  /// `name` may be empty.
  Wire initializer(const std::string& name, const Tensor& tensor);
  Wire scalar(Scalar value, DType dtype);
  Wire list(const Integers& values);

  /// Moves the nodes and initializers that `outputs` need to `model`, which has a port for each of them.
  void finish(const Wires& outputs, io::OnnxModel& model);

 private:
  std::string unused_name(std::string name);
  void name_outputs(const Wires& outputs, const std::vector<io::OnnxPort>& ports);

  std::set<std::string> names_;
  std::vector<io::OnnxNode> nodes_;
  NamedTensors initializers_;
  std::map<std::string, Wires> made_;  // By a description.
};

}  // namespace ramet::onnx
