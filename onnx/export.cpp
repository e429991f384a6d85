#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/onnx/mappings.h>
#include <ramet/onnx/probes.h>
#include <ramet/onnx/surround.h>

namespace ramet {
namespace onnx {
namespace {

Mappings all_mappings() {
  Mappings all = elementwise_mappings();
  for (Mappings more : {shape_mappings(), ordering_mappings(), reduction_mappings(), layer_mappings(),
                        recurrent_mappings(), spatial_mappings()})
    all.merge(more);
  return all;
}

/// Also makes the dynamic dimensions count from the front.
std::vector<OnnxInput> checked(std::vector<OnnxInput> inputs) {
  for (OnnxInput& input : inputs) {
    RAMET_CHECK(input.example.defined(), "the example of {:?} is undefined", input.name);
    const int64_t rank = input.example.dim();
    for (const auto& [dim, name] : std::exchange(input.dynamic, {})) {
      RAMET_CHECK(dim >= -rank && dim < rank, "{:?} has sizes {}, and no dimension {} to call {:?}",
                  input.name, input.example.sizes(), dim, name);
      RAMET_CHECK(!name.empty(), "dimension {} of {:?} has an empty name", dim, input.name);
      input.dynamic[dim < 0 ? dim + rank : dim] = name;
    }
  }
  return inputs;
}

std::vector<std::string> output_names(const OnnxOptions& options, size_t count) {
  std::vector<std::string> names = options.output_names;
  RAMET_CHECK(names.empty() || names.size() == count, "there are {} output names for {} outputs",
              names.size(), count);
  while (names.size() < count)
    names.push_back(count == 1 ? "output" : fmt::format("output_{}", names.size()));
  return names;
}

/// A model with its inputs and outputs, and nothing between them.
io::OnnxModel declare_ports(const Trace& trace, const std::vector<OnnxInput>& inputs,
                            const OnnxOptions& options) {
  std::vector<std::pair<Number, std::string>> named_sizes;
  const auto port = [&](const std::string& name, const Value& value) {
    io::OnnxPort made{name, value.dtype, {}};
    for (const Number& size : value.sizes) {
      const auto known = std::ranges::find_if(named_sizes, [&](const auto& x) { return x.first == size; });
      if (size.is_fixed()) {
        made.sizes.emplace_back(static_cast<int64_t>(size[0]));
      } else {
        made.sizes.emplace_back(
            known != named_sizes.end() ? known->second : fmt::format("{}_dim{}", name, made.sizes.size()));
      }
    }
    return made;
  };
  io::OnnxModel model;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const auto& [dim, name] : inputs[i].dynamic)
      named_sizes.emplace_back(trace.values[i].sizes[dim], name);
    model.inputs.push_back(port(inputs[i].name, trace.values[i]));
  }
  for (const std::string& name : output_names(options, trace.outputs.size()))
    model.outputs.push_back(port(name, trace.values[trace.outputs[model.outputs.size()]]));
  return model;
}

std::set<std::string> port_names(const io::OnnxModel& model) {
  std::set<std::string> names;
  for (const auto* ports : {&model.inputs, &model.outputs}) {
    for (const io::OnnxPort& port : *ports) {
      RAMET_CHECK(!port.name.empty() && names.insert(port.name).second,
                  "each input and output needs a name of its own, which {:?} is not", port.name);
    }
  }
  return names;
}

Tensor stored(const Value& value, std::optional<DType> weight_dtype) {
  Tensor tensor = value.constant.detach();
  if (value.name.empty() || !tensor.is_floating_point()) return tensor;
  DType dtype = weight_dtype.value_or(tensor.dtype());
  if (dtype == kFloat64) dtype = kFloat32;
  if (dtype == tensor.dtype()) return tensor;
  Tensor rounded = tensor.to(dtype);
  if (!isinf(rounded).equal(isinf(tensor))) fail("{} has values too large for {}", value.name, dtype);
  return rounded;
}

/// Gives `graph` the nodes and initializers that lead from `inputs` to the trace's outputs.
Wires add_nodes(const Trace& trace, const NamedTensors& weights, std::optional<DType> weight_dtype,
                Graph& graph, const Wires& inputs) {
  static const Mappings mappings = all_mappings();
  Formulas formulas;
  Wires wires(trace.values.size());
  const auto define = [&](size_t value, const Wire& wire) {
    wires[value] = wire.to(trace.values[value].dtype);
    formulas.offer(wires[value], trace.values[value].sizes);
  };
  for (size_t i = 0; i < inputs.size(); ++i) define(i, inputs[i]);
  for (size_t i = 0; i < trace.values.size(); ++i) {
    const Value& value = trace.values[i];
    if (!value.constant.defined()) continue;
    // A module's other tensors, such as the edges of bins, need their precision.
    const bool is_weight = std::ranges::count(weights, value.name, &NamedTensor::name) > 0;
    define(i, graph.initializer(value.name, stored(value, is_weight ? weight_dtype : std::nullopt)));
  }

  for (size_t i = 0; i < trace.steps.size(); ++i) {
    const Step& step = trace.steps[i];
    const auto mapping = mappings.find(step.op.substr(0, step.op.find_last_not_of('_') + 1));
    RAMET_CHECK(mapping != mappings.end(), "{} has no mapping to ONNX", trace.describe(i));
    Call call(trace, step, wires, formulas, graph);
    try {
      define(step.outputs[0], mapping->second(call));
    } catch (const Error& error) {
      fail("{}: {}", trace.describe(i), error.what());
    }
    for (size_t k = 1; k < step.outputs.size(); ++k) define(step.outputs[k], call.further_results()[k - 1]);
  }

  Wires outputs;
  for (const size_t value : trace.outputs) outputs.push_back(wires[value]);
  return outputs;
}

io::OnnxModel convert(const nn::Module& module, const detail::OnnxForward& forward,
                      const std::vector<OnnxInput>& inputs, const Surroundings* surroundings,
                      const OnnxOptions& options) {
  RAMET_CHECK(is_floating_point(options.weight_dtype.value_or(kFloat32)),
              "weight_dtype must be a floating-point dtype, not {}", *options.weight_dtype);
  const Trace trace = trace_at_many_sizes(module, forward, inputs);
  io::OnnxModel model = declare_ports(trace, inputs, options);
  if (surroundings != nullptr) {
    model.inputs = surroundings->inputs;
    model.outputs = surroundings->outputs;
    model.opset = io::kOnnxTextOpset;
  }
  Graph graph(port_names(model));
  Wires ports;
  for (const io::OnnxPort& port : model.inputs) ports.push_back({&graph, port.name, port.dtype});
  const AddModule add_module = [&](const Wires& wires) {
    return add_nodes(trace, module.state_dict(), options.weight_dtype, graph, wires);
  };
  graph.finish(surroundings != nullptr ? surroundings->connect(ports, add_module) : add_module(ports), model);
  model.name = module.name();
  model.metadata = options.metadata;
  return model;
}

std::vector<std::string> describe(const std::vector<io::OnnxPort>& ports) {
  std::vector<std::string> lines;
  for (const io::OnnxPort& port : ports) {
    std::string sizes;
    for (const auto& size : port.sizes)
      std::visit([&](const auto& x) { sizes += fmt::format("{}{}", sizes.empty() ? "" : ", ", x); }, size);
    lines.push_back(fmt::format("{}: {} [{}]", port.name,
                                port.is_text ? "string" : fmt::format("{}", port.dtype), sizes));
  }
  return lines;
}

OnnxSummary write(const nn::Module& model, const detail::OnnxForward& forward,
                  const std::vector<OnnxInput>& inputs, const Surroundings* surroundings,
                  const std::filesystem::path& path, const OnnxOptions& options) {
  io::OnnxModel converted;
  try {
    converted = convert(model, forward, checked(inputs), surroundings, options);
  } catch (const Error& error) {
    fail<OnnxError>("cannot export {} to ONNX: {}", model.name(), error.what());
  }
  OnnxSummary summary{describe(converted.inputs), describe(converted.outputs), {path}};
  const std::filesystem::path external = io::write_onnx(path, converted, options.max_file_bytes);
  if (!external.empty()) summary.files.push_back(external);
  return summary;
}

}  // namespace

OnnxSummary export_surrounded(const nn::Module& model, const detail::OnnxForward& forward,
                              const std::vector<OnnxInput>& inputs, const Surroundings& surroundings,
                              const std::filesystem::path& path, const OnnxOptions& options) {
  return write(model, forward, inputs, &surroundings, path, options);
}

}  // namespace onnx

OnnxSummary detail::export_onnx(const nn::Module& model, const OnnxForward& forward,
                                const std::vector<OnnxInput>& inputs, const std::filesystem::path& path,
                                const OnnxOptions& options) {
  return onnx::write(model, forward, inputs, nullptr, path, options);
}

OnnxSummary export_onnx(const nn::Module& model, const OnnxInput& input, const std::filesystem::path& path,
                        const OnnxOptions& options) {
  const auto call = [](nn::Module& copy, const std::vector<Tensor>& tensors) { return copy(tensors[0]); };
  return export_onnx(model, call, {input}, path, options);
}

}  // namespace ramet
