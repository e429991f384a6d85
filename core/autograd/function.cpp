#include <ramet/core/autograd/function.h>
#include <ramet/core/op.h>
#include <ramet/core/ops/factories.h>

#include <algorithm>
#include <typeindex>

namespace ramet {
namespace {

/// Nodes hold their names by reference.
std::string_view lasting_name(const std::type_info& type) {
  static std::mutex mutex;
  static auto* names = new std::map<std::type_index, std::string>();
  const std::scoped_lock lock(mutex);
  std::string& name = (*names)[type];
  if (name.empty()) name = class_name(type);
  return name;
}

class FunctionNode final : public Node, public autograd::Context {
 public:
  FunctionNode(std::string_view op, std::vector<autograd::Edge> inputs, detail::FunctionBackward backward)
      : Node(op, std::move(inputs)), backward_(backward) {
    set_differentiable();
  }

  void save_for_backward(const std::vector<Tensor>& tensors) override {
    saved_.clear();
    for (const Tensor& tensor : tensors) saved_.push_back({{tensor, name()}});
    if (results_.empty()) being_saved_ = tensors;
  }

  std::vector<Tensor> saved_tensors() const override {
    if (released_) autograd::throw_released(name());
    std::vector<Tensor> tensors;
    tensors.reserve(saved_.size());
    for (const auto& [saved, input_index, output_index] : saved_) {
      if (is_recorded_ && input_index) {
        tensors.push_back(input(*input_index, saved.get()));
      } else {
        tensors.push_back(is_recorded_ && output_index ? output(saved.get(), *output_index) : saved.get());
      }
    }
    return tensors;
  }

  bool needs_input_grad(size_t index) const override {
    RAMET_CHECK(index < edges().size(), "{}: there is no tensor argument {}; it has {}", name(), index,
                edges().size());
    return needs(index);
  }

  /// Takes the very handles that forward was given and returned.
  void finish_forward(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) {
    set_outputs(outputs.size());
    for (const Tensor& result : outputs) results_.emplace_back(result.sizes(), result.options());
    for (size_t i = 0; i < being_saved_.size(); ++i) {
      saved_[i].input = position_of(being_saved_[i], inputs);
      saved_[i].output = position_of(being_saved_[i], outputs);
    }
    being_saved_.clear();
  }

  Gradients apply(Gradients& grads) override {
    // A backward may turn recording on for a pass of its own, and must then still get plain tensors.
    is_recorded_ = is_grad_enabled();
    for (size_t i = 0; i < grads.size(); ++i) {
      if (!grads[i].defined()) grads[i] = zeros(results_[i].first, results_[i].second);
    }
    Gradients input_grads = backward_(*this, grads);
    RAMET_CHECK(input_grads.size() == edges().size(),
                "{}: backward returned {} gradients for {} tensor arguments", name(), input_grads.size(),
                edges().size());
    return input_grads;
  }

  void release() override {
    released_ = released_ || !saved_.empty();
    saved_.clear();
  }

 private:
  /// A saved tensor that is neither an input nor an output has no history to get back.
  struct SavedTensor {
    Saved saved;
    std::optional<size_t> input = {};
    std::optional<size_t> output = {};
  };

  static std::optional<size_t> position_of(const Tensor& tensor, const std::vector<Tensor>& tensors) {
    if (!tensor.defined() || !tensor.is_floating_point()) return {};
    const auto found = std::ranges::find(tensors, tensor.id(), &Tensor::id);
    if (found == tensors.end()) return {};
    return found - tensors.begin();
  }

  detail::FunctionBackward backward_;
  std::vector<SavedTensor> saved_;
  std::vector<Tensor> being_saved_;
  std::vector<std::pair<Dims, TensorOptions>> results_;
  bool released_ = false;
  bool is_recorded_ = false;
};

}  // namespace

std::vector<Tensor> detail::apply_function(const std::type_info& type, const std::vector<Tensor>& inputs,
                                           const FunctionForward& forward, FunctionBackward backward) {
  const std::string_view name = lasting_name(type);
  std::vector<autograd::Edge> edges;
  std::vector<uint64_t> versions;
  for (const Tensor& input : inputs) {
    if (input.defined()) autograd::check_not_stale(input, name);
    edges.push_back(is_grad_enabled() ? autograd::edge_of(input) : autograd::Edge());
    versions.push_back(input.defined() ? input.version() : 0);
  }
  const bool recorded =
      std::ranges::any_of(edges, [](const autograd::Edge& edge) { return edge.node != nullptr; });
  const auto node = std::make_shared<FunctionNode>(name, std::move(edges), backward);

  const NoGradGuard no_grad;
  std::vector<Tensor> outputs = forward(*node);
  for (size_t i = 0; i < inputs.size(); ++i) {
    RAMET_CHECK(!node->needs(i) || inputs[i].version() == versions[i],
                "{}: forward changed its tensor argument {} in place, which autograd cannot follow", name, i);
  }
  RAMET_CHECK(std::ranges::all_of(outputs, &Tensor::defined), "{}: forward returned an undefined tensor",
              name);
  node->finish_forward(inputs, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    // An input may come back as it is, and must keep its own history.
    outputs[i] = outputs[i].detach();
    const auto shares_memory = [&](const Tensor& other) {
      return &other != &outputs[i] && other.defined() && other.is_alias_of(outputs[i]);
    };
    outputs[i].impl().is_view =
        std::ranges::any_of(inputs, shares_memory) || std::ranges::any_of(outputs, shares_memory);
    if (recorded && outputs[i].is_floating_point()) autograd::set_history(outputs[i], node, i);
  }
  return outputs;
}

}  // namespace ramet
