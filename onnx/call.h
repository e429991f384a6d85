#pragma once

#include <ramet/onnx/formulas.h>
#include <ramet/onnx/trace.h>

namespace ramet::onnx {

/// Runtimes have few kernels for the narrow dtypes, so those compute in int64 or float32.
DType compute_dtype(DType dtype);

/// The value of a number that ONNX takes as an attribute. If it varies, the error calls it `role`.
int64_t fixed(const Number& number, std::string_view role);
float fixed_real(const Number& number, std::string_view role);

/// One step of a trace, as its mapping sees it.
class Call {
 public:
  /// `wires` has the graph's tensor for each value that is older than the step.
  Call(const Trace& trace, const Step& step, const Wires& wires, const Formulas& formulas, Graph& graph)
      : trace_(trace), step_(step), wires_(wires), formulas_(formulas), graph_(graph) {}

  const Step& step() const { return step_; }
  Graph& graph() const { return graph_; }

  // Inputs

  bool has(size_t input) const { return step_.inputs[input].value || step_.inputs[input].number; }
  /// A tensor in its own dtype.
  const Wire& raw(size_t input) const { return wires_[step_.inputs[input].value.value()]; }
  /// A tensor or a number, by default in `dtype()`. An absent input stays absent.
  Wire input(size_t input, std::optional<DType> wanted = {}) const;
  const Numbers& sizes(size_t input = 0) const;
  int64_t rank(size_t input = 0) const { return std::ssize(sizes(input)); }

  // Results

  const Value& result(size_t output = 0) const { return trace_.values[step_.outputs[output]]; }
  /// The `compute_dtype` of the first result. What a mapping returns is cast to the result's own.
  DType dtype() const { return compute_dtype(result().dtype); }
  /// A mapping returns the first result, and passes any others here.
  void add_result(const Wire& wire) { further_results_.push_back(wire); }
  const Wires& further_results() const { return further_results_; }

  // Attributes

  const Numbers& numbers(std::string_view name) const { return attribute(name).numbers; }
  const Number& number(std::string_view name) const { return numbers(name)[0]; }
  const std::string& text(std::string_view name) const { return attribute(name).text; }
  // These must not vary.
  int64_t integer(std::string_view name) const { return fixed(number(name), name); }
  bool flag(std::string_view name) const { return integer(name) != 0; }
  float real(std::string_view name) const { return fixed_real(number(name), name); }
  Integers integers(std::string_view name) const;
  /// Dimensions of the first input, counted from the front.
  Integers axes(std::string_view name) const;
  int64_t axis(std::string_view name = "dim") const { return axes(name)[0]; }

  // Numbers in the graph: constants, or formulas where they vary

  /// By default in `dtype()`.
  Wire scalar(const Number& value, std::optional<DType> wanted = {}) const;
  Wire list(const Numbers& values) const;
  /// The int64s below `count`.
  Wire range(const Number& count) const;
  Wire scaled(const Wire& x, const Number& factor) const;
  Wire expand(const Wire& x, const Numbers& to) const;
  Wire reshape(const Wire& x, const Numbers& from, const Numbers& to) const;

 private:
  const Attribute& attribute(std::string_view name) const;

  const Trace& trace_;
  const Step& step_;
  const Wires& wires_;
  const Formulas& formulas_;
  Graph& graph_;
  Wires further_results_;
};

}  // namespace ramet::onnx
