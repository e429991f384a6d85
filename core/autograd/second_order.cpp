#include <ramet/core/autograd/engine.h>
#include <ramet/core/autograd/second_order.h>
#include <ramet/core/op.h>
#include <ramet/core/ops/factories.h>

#include <algorithm>

namespace ramet::autograd {
namespace {

bool leads_anywhere(const std::vector<Edge>& edges) {
  return std::ranges::any_of(edges, [](const Edge& edge) { return edge.node != nullptr; });
}

/// Other differences in size are broadcasts, which the engine undoes.
Tensor in_sizes_of(const Edge& edge, const Tensor& gradient) {
  const bool is_reshaped = gradient.sizes() != edge.sizes && gradient.numel() == edge.sizes.product();
  return is_reshaped ? gradient.reshape(edge.sizes) : gradient;
}

Tensor attached_to(std::shared_ptr<Node> node, const Tensor& value, size_t output = 0) {
  Tensor attached = value.detach();
  set_history(attached, std::move(node), output);
  return attached;
}

class SavedValueNode final : public Node {
 public:
  explicit SavedValueNode(std::vector<Edge> edges) : Node("saved tensor", std::move(edges)) {
    set_differentiable();
  }

  Gradients apply(Gradients& grads) override {
    Gradients results(edges().size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (needs(i)) results[i] = in_sizes_of(edges()[i], grads[0]);
    }
    return results;
  }
};

class LinearMapNode final : public Node {
 public:
  LinearMapNode(std::string_view op, const Tensor& x, LinearMap map, LinearMap transposed)
      : Node(op, {edge_of(x)}), map_(std::move(map)), transposed_(std::move(transposed)) {
    set_differentiable();
  }

  Gradients apply(Gradients& grads) override {
    return {apply_linear_map(name(), grads[0], transposed_, map_)};
  }

 private:
  LinearMap map_;
  LinearMap transposed_;
};

class FlatNode final : public Node {
 public:
  FlatNode(const Tensor& result, const Tensor& x) : Node("flat derivative", {edge_of(result), edge_of(x)}) {
    set_differentiable();
  }

  Gradients apply(Gradients& grads) override {
    const Edge& flat = edges()[1];
    return {grads[0], needs(1) ? zeros(flat.sizes, {flat.dtype, flat.device}) : Tensor()};
  }
};

class NoSecondDerivativeNode final : public Node {
 public:
  NoSecondDerivativeNode(const Node& first, std::vector<Edge> edges, size_t outputs)
      : Node(first.name(), std::move(edges), outputs), obstacle_(first.obstacle()) {}

  Gradients apply(Gradients& /*grads*/) override {
    fail("{}: it has no second derivative{}{}", name(), obstacle_.empty() ? "" : " ", obstacle_);
  }

 private:
  std::string_view obstacle_;
};

Gradients recorded_gradients(const std::vector<Edge>& targets, const std::vector<Tensor>& outputs,
                             const Gradients& grads) {
  std::vector<Root> roots;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].requires_grad() && grads[i].defined()) roots.push_back({edge_of(outputs[i]), grads[i]});
  }
  Gradients results;
  for (Arrival& arrival :
       backward_to(roots, targets, {.caller = "backward", .retain_graph = true, .create_graph = true}))
    results.push_back(std::move(arrival.gradient));
  return results;
}

}  // namespace

Tensor with_history(const Tensor& value, std::vector<Edge> edges) {
  if (!value.defined() || !is_grad_enabled() || !leads_anywhere(edges)) return value;
  return attached_to(std::make_shared<SavedValueNode>(std::move(edges)), value);
}

Tensor Node::input(size_t index, const Tensor& value) const {
  return is_grad_enabled() ? with_history(value, {edges_[index]}) : value;
}

Tensor Node::output(const Tensor& value, size_t index) const {
  if (!value.defined() || !is_grad_enabled()) return value;
  const Edge own{std::const_pointer_cast<Node>(shared_from_this()), index, value.sizes(), value.dtype(),
                 value.device()};
  return with_history(value, {own});
}

Gradients backward_through(const Node& node, const std::vector<Tensor>& inputs,
                           const std::vector<Tensor>& outputs, const Gradients& grads) {
  std::vector<Edge> targets(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (node.needs(i)) targets[i] = edge_of(inputs[i]);
  }
  Gradients results = recorded_gradients(targets, outputs, grads);
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].defined()) results[i] = in_sizes_of(node.edges()[i], results[i]);
  }
  return results;
}

Tensor backward_through(const Tensor& input, const Tensor& output, const Tensor& grad) {
  return recorded_gradients({edge_of(input)}, {output}, {grad}).front();
}

Tensor apply_linear_map(std::string_view op, const Tensor& x, const LinearMap& map,
                        const LinearMap& transposed) {
  if (!needs_grad(x)) return map(x);
  return attached_to(std::make_shared<LinearMapNode>(op, x, map, transposed), map(x.detach()));
}

Tensor flat_in(const Tensor& result, const Tensor& x) {
  return needs_grad(x) ? attached_to(std::make_shared<FlatNode>(result, x), result) : result;
}

Gradients apply_once(Node& node, Gradients& grads) {
  std::vector<Edge> sources = node.edges();
  for (Tensor& gradient : grads) {
    if (!gradient.defined()) continue;
    sources.push_back(edge_of(gradient));
    gradient = gradient.detach();
  }
  Gradients results = [&] {
    const NoGradGuard no_grad;
    return node.apply(grads);
  }();
  const auto barrier = std::make_shared<NoSecondDerivativeNode>(node, std::move(sources), results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    // A sparse tensor cannot have a history.
    if (results[i].defined()) results[i] = attached_to(barrier, results[i].to_dense(), i);
  }
  return results;
}

}  // namespace ramet::autograd
