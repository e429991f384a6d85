#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/onnx/graph.h>

#include <algorithm>
#include <numeric>

namespace ramet::onnx {
namespace {

std::string describe_node(const io::OnnxNode& made) {
  std::string text = fmt::format("{} {}", made.type, made.inputs);
  for (const io::OnnxAttribute& attribute : made.attributes) {
    std::visit([&](const auto& value) { text += fmt::format(" {}={}", attribute.name, value); },
               attribute.value);
  }
  return text;
}

}  // namespace

Wire Wire::scalar(Scalar value) const { return graph->scalar(value, dtype); }

Wire Wire::to(DType wanted) const {
  if (wanted == dtype) return *this;
  return graph->add("Cast", {*this}, {{"to", io::onnx_data_type(wanted)}}, wanted)[0];
}

Wire Wire::unsqueeze(const Integers& axes) const {
  return axes.empty() ? *this : node("Unsqueeze", {*this, graph->list(axes)});
}

Wire Wire::squeeze(const Integers& axes) const {
  return axes.empty() ? *this : node("Squeeze", {*this, graph->list(axes)});
}

Wire Wire::transpose(int64_t rank, int64_t first, int64_t second) const {
  if (first == second) return *this;
  Integers order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[first], order[second]);
  return node("Transpose", {*this}, {{"perm", order}});
}

Wire Wire::reduce(std::string_view type, const Integers& axes, bool keepdim) const {
  return node(type, axes.empty() ? Wires{*this} : Wires{*this, graph->list(axes)}, {{"keepdims", keepdim}});
}

Wire node(std::string_view type, const Wires& inputs, const Attributes& attributes) {
  return inputs[0].graph->add(type, inputs, attributes, inputs[0].dtype)[0];
}

Wire predicate(std::string_view type, const Wires& inputs) {
  return inputs[0].graph->add(type, inputs, {}, kBool)[0];
}

Wire where(const Wire& condition, const Wire& if_true, const Wire& if_false) {
  return condition.graph->add("Where", {condition, if_true, if_false}, {}, if_true.dtype)[0];
}

Wire operator+(const Wire& a, const Wire& b) { return node("Add", {a, b}); }
Wire operator-(const Wire& a, const Wire& b) { return node("Sub", {a, b}); }
Wire operator*(const Wire& a, const Wire& b) { return node("Mul", {a, b}); }
Wire operator/(const Wire& a, const Wire& b) { return node("Div", {a, b}); }
Wire operator+(const Wire& a, Scalar b) { return b.to<double>() == 0 ? a : a + a.scalar(b); }
Wire operator*(const Wire& a, Scalar b) { return b.to<double>() == 1 ? a : a * a.scalar(b); }

std::string Graph::unused_name(std::string name) {
  while (!names_.insert(name).second) name += '_';
  return name;
}

Wires Graph::add(std::string_view type, const Wires& inputs, const Attributes& attributes, DType dtype,
                 size_t outputs) {
  io::OnnxNode made{std::string(type), {}, {}, attributes};
  for (const Wire& input : inputs) made.inputs.push_back(input.name);
  while (!made.inputs.empty() && made.inputs.back().empty()) made.inputs.pop_back();
  Wires& results = made_[describe_node(made)];
  if (!results.empty() && !type.starts_with("Random") && type != "Multinomial") return results;
  results.clear();
  for (size_t i = 0; i < outputs; ++i) {
    made.outputs.push_back(unused_name(fmt::format("{}_{}", type, names_.size())));
    results.push_back({this, made.outputs.back(), dtype});
  }
  nodes_.push_back(std::move(made));
  return results;
}

Wire Graph::initializer(const std::string& name, const Tensor& tensor) {
  initializers_.push_back(
      {unused_name(name.empty() ? fmt::format("constant_{}", names_.size()) : name), tensor});
  return {this, initializers_.back().name, tensor.dtype()};
}

Wire Graph::scalar(Scalar value, DType dtype) {
  Wires& known = made_[is_floating_point(dtype) ? fmt::format("{} {}", dtype, value.to<double>())
                                                : fmt::format("{} {}", dtype, value.to<int64_t>())];
  if (known.empty()) known = {initializer({}, full({}, value, {value.dtype(), kCPU}).to(dtype))};
  return known[0];
}

Wire Graph::list(const Integers& values) {
  Wires& known = made_[fmt::format("{}", values)];
  if (known.empty()) known = {initializer({}, tensor(values, kCPU))};
  return known[0];
}

void Graph::name_outputs(const Wires& outputs, const std::vector<io::OnnxPort>& ports) {
  std::map<std::string, std::string> new_names;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = outputs[i].name;
    const bool computed = std::ranges::any_of(
        nodes_, [&](const io::OnnxNode& each) { return std::ranges::count(each.outputs, name) > 0; });
    // An input, a weight or an earlier output has a name of its own.
    if (!computed || !new_names.emplace(name, ports[i].name).second)
      nodes_.push_back({"Identity", {name}, {ports[i].name}, {}});
  }
  for (io::OnnxNode& each : nodes_) {
    for (std::vector<std::string>* names : {&each.inputs, &each.outputs}) {
      for (std::string& name : *names) {
        if (const auto renamed = new_names.find(name); renamed != new_names.end()) name = renamed->second;
      }
    }
  }
}

void Graph::finish(const Wires& outputs, io::OnnxModel& model) {
  name_outputs(outputs, model.outputs);
  std::set<std::string> needed;
  for (const io::OnnxPort& port : model.outputs) needed.insert(port.name);
  const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
  for (size_t i = nodes_.size(); i-- > 0;) {
    if (std::ranges::none_of(nodes_[i].outputs, is_needed)) continue;
    needed.insert(nodes_[i].inputs.begin(), nodes_[i].inputs.end());
    model.nodes.push_back(std::move(nodes_[i]));
  }
  std::ranges::reverse(model.nodes);
  for (NamedTensor& entry : initializers_) {
    if (is_needed(entry.name)) model.initializers.push_back(std::move(entry));
  }
}

}  // namespace ramet::onnx
