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
      : Node(op, std::move(inputs)), backward_(backward) {}

  void save_for_backward(const std::vector<Tensor>& tensors) override {
    saved_.clear();
    for (const Tensor& tensor : tensors) saved_.emplace_back(tensor, name());
  }

  std::vector<Tensor> saved_tensors() const override {
    if (released_) autograd::throw_released(name());
    std::vector<Tensor> tensors;
    tensors.reserve(saved_.size());
    for (const Saved& saved : saved_) tensors.push_back(saved.get());
    return tensors;
  }

  bool needs_input_grad(size_t index) const override {
    RAMET_CHECK(index < edges().size(), "{}: there is no tensor argument {}; it has {}", name(), index,
                edges().size());
    return needs(index);
  }

  void describe_outputs(const std::vector<Tensor>& outputs) {
    set_outputs(outputs.size());
    for (const Tensor& output : outputs) results_.emplace_back(output.sizes(), output.options());
  }

  Gradients apply(Gradients& grads) override {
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
  detail::FunctionBackward backward_;
  std::vector<Saved> saved_;
  std::vector<std::pair<Dims, TensorOptions>> results_;
  bool released_ = false;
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
  for (size_t i = 0; i < outputs.size(); ++i) {
    RAMET_CHECK(outputs[i].defined(), "{}: forward returned an undefined tensor", name);
    // An input may come back as it is, and must keep its own history.
    outputs[i] = outputs[i].detach();
    outputs[i].impl().is_view = std::ranges::any_of(
        inputs, [&](const Tensor& input) { return input.defined() && input.is_alias_of(outputs[i]); });
    if (recorded && outputs[i].is_floating_point()) autograd::set_history(outputs[i], node, i);
  }
  node->describe_outputs(outputs);
  return outputs;
}

}  // namespace ramet
