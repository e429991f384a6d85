#include <ramet/core/ops/functor_op.h>
#include <ramet/onnx/trace.h>

#include <unordered_map>

namespace ramet::onnx {
namespace {

Numbers numbers_of(const Dims& dims) { return {dims.begin(), dims.end()}; }

Attribute attribute_of(const OpAttribute& given) {
  Attribute attribute{std::string(given.name)};
  if (const auto* scalar = std::get_if<Scalar>(&given.value)) attribute.numbers.emplace_back(*scalar);
  if (const auto* dims = std::get_if<Dims>(&given.value)) attribute.numbers = numbers_of(*dims);
  if (const auto* text = std::get_if<std::string_view>(&given.value)) attribute.text = *text;
  return attribute;
}

bool is_traced(const Operand& operand) { return operand.tensor() != nullptr && operand.tensor()->is_meta(); }
bool is_absent(const Operand& operand) { return operand.tensor() != nullptr && !operand.tensor()->defined(); }

/// Whether such an op runs at all can depend on strides, and so on sizes.
bool changes_nothing(const OpCall& call, const Tensor& output) {
  if (call.name == "to") return call.inputs[0].tensor()->dtype() == output.dtype();
  if (call.name == "dropout") return call.inputs[0].tensor()->is_same(output);
  return call.name == "contiguous" || call.name == "detach";
}

bool is_alike(const Step& a, const Step& b) {
  const auto same_argument = [](const Argument& x, const Argument& y) {
    return x.value == y.value && x.number.has_value() == y.number.has_value();
  };
  const auto same_attribute = [](const Attribute& x, const Attribute& y) {
    return x.text == y.text && x.numbers.size() == y.numbers.size();
  };
  return a.outputs == b.outputs && std::ranges::equal(a.inputs, b.inputs, same_argument) &&
         std::ranges::equal(a.attributes, b.attributes, same_attribute);
}

bool has_other_elements(const Value& a, const Value& b) {
  if (a.constant.is_same(b.constant)) return false;
  return !a.constant.defined() || !b.constant.defined() || !a.constant.equal(b.constant);
}

/// Follows the tensors on `meta`. Any other has values of its own, and is a constant.
class Tracer final : public OpObserver {
 public:
  explicit Tracer(const Trace* leader) : leader_(leader) {}

  size_t add(const Tensor& tensor, Tensor constant = {}, std::string name = {}) {
    trace_.values.push_back(
        {tensor.dtype(), numbers_of(tensor.sizes()), std::move(constant), std::move(name)});
    const size_t value = trace_.values.size() - 1;
    if (tensor.is_meta()) bind(tensor, value);
    return value;
  }

  void before(const OpCall& call) override {
    inputs_.clear();
    // An op in place is about to change the version of its first input.
    if (std::ranges::any_of(call.inputs, is_traced)) read_inputs(call);
  }

  void after(const OpCall& call, std::span<const Tensor> outputs) override {
    if (outputs.empty() || !outputs[0].is_meta()) return;
    if (call.name == "to" && !is_traced(call.inputs[0])) {
      add(outputs[0], call.inputs[0].tensor()->to(kCPU, outputs[0].dtype(), /*copy=*/true));
      return;
    }
    if (inputs_.empty()) read_inputs(call);
    if (changes_nothing(call, outputs[0])) {
      bind(outputs[0], *inputs_[0].value);
      return note_view(call, outputs[0], {});
    }
    const bool wrote_through_view = is_outdated_view(outputs[0]);

    Step step{.op = std::string(call.name), .inputs = inputs_};
    for (const OpAttribute& attribute : call.attributes) step.attributes.push_back(attribute_of(attribute));
    for (const Tensor& output : outputs) step.outputs.push_back(add(output));
    if (std::ranges::none_of(call.inputs, is_absent)) step.common_dtype = result_dtype(call.inputs);
    for (size_t i = 0; i < outputs.size(); ++i) note_view(call, outputs[i], {{trace_.steps.size(), i}});
    append(std::move(step));
    if (wrote_through_view) write_to_base(bindings_.at(outputs[0].id()));
  }

  Trace finish(const std::vector<Tensor>& outputs) {
    RAMET_CHECK(!outputs.empty(), "the forward returns no tensor");
    for (const Tensor& output : outputs) {
      RAMET_CHECK(output.defined(), "the forward returns an undefined tensor");
      trace_.outputs.push_back(value_of(output, "the caller"));
    }
    if (leader_ != nullptr) check_ends_alike();
    return std::move(trace_);
  }

 private:
  struct StepOutput {
    size_t step;
    size_t output;
  };

  struct Binding {
    Tensor tensor;  // Keeps its id from being used again.
    uint64_t version = 0;
    size_t value = 0;
    Binding* source = nullptr;          // What it is a view of.
    std::optional<StepOutput> made_by;  // Absent for a view that is equal to its source.
  };

  void bind(const Tensor& tensor, size_t value) {
    Binding& binding = bindings_[tensor.id()];
    binding.tensor = tensor;
    binding.version = tensor.version();
    binding.value = value;
  }

  size_t add_value(DType dtype, Numbers sizes) {
    trace_.values.push_back({dtype, std::move(sizes)});
    return trace_.values.size() - 1;
  }

  void append(Step step) {
    if (leader_ != nullptr) check_follows(step);
    trace_.steps.push_back(std::move(step));
  }

  void note_view(const OpCall& call, const Tensor& output, std::optional<StepOutput> made_by) {
    const auto shares_memory = [&](const Operand& input) {
      return is_traced(input) && input.tensor()->is_alias_of(output);
    };
    if (std::ranges::count_if(call.inputs, shares_memory) != 1 || !shares_memory(call.inputs[0])) return;
    if (output.is_same(*call.inputs[0].tensor())) return;
    Binding& view = bindings_.at(output.id());
    view.source = &bindings_.at(call.inputs[0].tensor()->id());
    view.made_by = made_by;
  }

  bool is_outdated_view(const Tensor& tensor) const {
    const auto known = bindings_.find(tensor.id());
    return known != bindings_.end() && known->second.source != nullptr &&
           known->second.version != tensor.version();
  }

  /// Takes `view` again, from the value `source`.
  size_t retake(const Binding& view, size_t source) {
    if (!view.made_by) return source;
    Step step = trace_.steps[view.made_by->step];
    step.inputs[0].value = source;
    step.common_dtype = trace_.values[source].dtype;
    for (size_t& output : step.outputs) output = add_value(step.common_dtype, trace_.values[output].sizes);
    const size_t value = step.outputs[view.made_by->output];
    append(std::move(step));
    return value;
  }

  /// Values never change, so the base gets a new one. The same views of the positions in the base tell where
  /// the written elements go.
  void write_to_base(Binding& written) {
    std::vector<const Binding*> views;
    Binding* base = &written;
    for (; base->source != nullptr; base = base->source) views.push_back(base);
    const Value old = trace_.values[base->value];
    size_t positions = add_value(kInt64, old.sizes);
    append({.op = "positions", .inputs = {{base->value}}, .outputs = {positions}});
    for (size_t i = views.size(); i-- > 0;) positions = retake(*views[i], positions);
    const size_t changed = add_value(old.dtype, old.sizes);
    append({.op = "put", .inputs = {{base->value}, {positions}, {written.value}}, .outputs = {changed}});
    bind(base->tensor, changed);
  }

  size_t present_value(Binding& binding, std::string_view reader) {
    if (binding.version == binding.tensor.version()) return binding.value;
    RAMET_CHECK(binding.source != nullptr,
                "{} reads a tensor that was changed in place through another one that shares its memory, but "
                "is not a view of it",
                reader);
    bind(binding.tensor, retake(binding, present_value(*binding.source, reader)));
    return binding.value;
  }

  size_t value_of(const Tensor& tensor, std::string_view reader) {
    if (!tensor.is_meta()) return add(tensor, tensor.to(kCPU, /*copy=*/true));
    const auto known = bindings_.find(tensor.id());
    RAMET_CHECK(known != bindings_.end(),
                "{} reads a tensor that is neither an input, a member of the module nor the result of an op",
                reader);
    return present_value(known->second, reader);
  }

  void read_inputs(const OpCall& call) {
    for (const Operand& input : call.inputs) {
      Argument& argument = inputs_.emplace_back();
      if (input.tensor() == nullptr) {
        argument.number = Number(input.number());
      } else if (input.tensor()->defined()) {
        argument.value = value_of(*input.tensor(), call.name);
      }
    }
  }

  void check_follows(const Step& step) const {
    const size_t i = trace_.steps.size();
    if (i == leader_->steps.size()) fail<Divergence>("the forward goes on with {}", step.op);
    if (step.op != leader_->steps[i].op)
      fail<Divergence>("{} runs in place of {}", step.op, leader_->describe(i));
    const auto same_kind = [&](size_t value) {
      const Value& ours = trace_.values[value];
      const Value& theirs = leader_->values[value];
      return ours.dtype == theirs.dtype && ours.sizes.size() == theirs.sizes.size();
    };
    if (!is_alike(step, leader_->steps[i]) || !std::ranges::all_of(step.outputs, same_kind))
      fail<Divergence>("{} takes or gives other tensors", leader_->describe(i));
  }

  void check_ends_alike() const {
    if (trace_.steps.size() < leader_->steps.size())
      fail<Divergence>("the forward ends before {}", leader_->describe(trace_.steps.size()));
    if (trace_.outputs != leader_->outputs || trace_.values.size() != leader_->values.size())
      throw Divergence("the forward returns other tensors");
    for (size_t i = 0; i < trace_.values.size(); ++i) {
      if (!has_other_elements(trace_.values[i], leader_->values[i])) continue;
      throw Divergence(
          "a tensor that the forward makes on the host has other elements; compute it with ops such as "
          "arange() on the input's device");
    }
  }

  const Trace* leader_;
  Trace trace_;
  std::unordered_map<const void*, Binding> bindings_;
  std::vector<Argument> inputs_;  // Of the op that is running.
};

template <class SomeTrace, class Visit>
void for_each_number(SomeTrace& trace, const Visit& visit) {
  for (auto& value : trace.values) std::ranges::for_each(value.sizes, visit);
  for (auto& step : trace.steps) {
    for (auto& input : step.inputs) {
      if (input.number) visit(*input.number);
    }
    for (auto& attribute : step.attributes) std::ranges::for_each(attribute.numbers, visit);
  }
}

}  // namespace

std::string Trace::describe(size_t step) const {
  for (size_t earlier = step + 1; earlier-- > 0;) {
    for (const Argument& input : steps[earlier].inputs) {
      if (!input.value || values[*input.value].name.empty()) continue;
      return fmt::format("{} (op {}, {} {})", steps[step].op, step + 1, earlier == step ? "on" : "after",
                         values[*input.value].name);
    }
  }
  return fmt::format("{} (op {})", steps[step].op, step + 1);
}

Samples Trace::samples() const {
  Samples all;
  for_each_number(*this, [&](const Number& number) { all.push_back(number[0]); });
  return all;
}

void Trace::merge(const std::vector<Samples>& followers) {
  size_t place = 0;
  for_each_number(*this, [&](Number& number) {
    Samples samples{number[0]};
    for (const Samples& follower : followers) samples.push_back(follower[place]);
    if (std::ranges::count(samples, number[0]) < std::ssize(samples)) number = Number(std::move(samples));
    ++place;
  });
}

StandIn::StandIn(const nn::Module& model) : weights_(nn::tensors_of(model)), copy_(model.clone(kMeta)) {
  copy_->to(kFloat32);
  copy_->eval();
  tensors_ = nn::tensors_of(*copy_);
}

Trace StandIn::trace(const detail::OnnxForward& forward, const std::vector<Tensor>& inputs,
                     const Trace* leader) {
  const NoGradGuard no_grad;
  const AutocastGuard full_precision(false);
  Tracer tracer(leader);
  for (const Tensor& input : inputs) tracer.add(input);
  std::vector<uint64_t> versions;
  for (size_t i = 0; i < weights_.size(); ++i) {
    RAMET_CHECK(!weights_[i].tensor.is_meta(), "{} is on meta, and has no values to write", weights_[i].name);
    tracer.add(tensors_[i].tensor, weights_[i].tensor, weights_[i].name);
    versions.push_back(tensors_[i].tensor.version());
  }

  const std::vector<Tensor> outputs = [&] {
    const DeviceGuard placement(kMeta);
    const OpObserverGuard observing(tracer);
    return forward(*copy_, inputs);
  }();
  for (size_t i = 0; i < weights_.size(); ++i) {
    RAMET_CHECK(tensors_[i].tensor.version() == versions[i],
                "the forward changes {}, but a graph keeps no state", weights_[i].name);
  }
  return tracer.finish(outputs);
}

}  // namespace ramet::onnx
