// Walks the graph backwards.

#include <ramet/core/autograd/node.h>
#include <ramet/core/autograd/two_term_node.h>
#include <ramet/core/autograd/waiting.h>
#include <ramet/core/check.h>
#include <ramet/core/guards.h>
#include <ramet/core/ops.h>
#include <ramet/core/profile/hooks.h>
#include <ramet/core/strides.h>

#include <map>

namespace ramet {
namespace {

using autograd::Edge;
using autograd::Gradients;
using autograd::Node;

/// Undoes a broadcast from `sizes`.
Tensor sum_to_sizes(const Tensor& gradient, const Dims& sizes) {
  const size_t added = gradient.sizes().size() - sizes.size();
  Dims dims;
  for (size_t i = 0; i < gradient.sizes().size(); ++i) {
    if (i < added || sizes[i - added] != gradient.sizes()[i]) dims.push_back(static_cast<int64_t>(i));
  }
  return sum(gradient, dims).reshape(sizes);
}

Tensor fit_to_input(Tensor gradient, const Edge& edge, std::string_view op) {
  RAMET_CHECK(gradient.device() == edge.device, "{}: backward gave a gradient on {} for an input on {}", op,
              gradient.device(), edge.device);
  if (gradient.is_sparse() && !edge.node->takes_sparse()) gradient = gradient.to_dense();
  if (gradient.sizes() != edge.sizes) {
    RAMET_CHECK(broadcast_sizes(gradient.sizes(), edge.sizes) == gradient.sizes(),
                "{}: backward gave a gradient of sizes {} for an input of sizes {}", op, gradient.sizes(),
                edge.sizes);
    gradient = sum_to_sizes(gradient.to(promote_types(gradient.dtype(), edge.dtype)), edge.sizes);
  }
  if (gradient.dtype() != edge.dtype) gradient = gradient.to(edge.dtype);
  return gradient;
}

/// A node is newer than all those it leads to. So by the time it is the newest one waiting, all of its
/// gradients have arrived, and no pass over the graph is needed to count them.
class BackwardPass {
 public:
  explicit BackwardPass(bool retain_graph) : retain_graph_(retain_graph) {}

  void send(const Edge& edge, Tensor gradient, std::string_view from) {
    Waiting& waiting = waiting_[edge.node->sequence()];
    if (!waiting.node) waiting = {edge.node, Gradients(edge.node->outputs())};
    gradient = fit_to_input(std::move(gradient), edge, from);
    if (waiting.grads[edge.output].defined() && dynamic_cast<autograd::TwoTermNode*>(edge.node.get())) {
      add_second_term(*edge.node, waiting.grads);
      return waiting.grads.push_back(std::move(gradient));
    }
    autograd::accumulate(waiting.grads[edge.output], std::move(gradient));
  }

  void run() {
    while (!waiting_.empty()) {
      Waiting next = std::move(waiting_.extract(waiting_.begin()).mapped());
      Node& node = *next.node;
      const profile::Span span(profile::Kind::Backward, node.name(), node.sequence());
      show_to_users(node, next.grads);
      Gradients results = node.apply(next.grads);
      next.grads.clear();
      if (!retain_graph_) node.release();
      for (size_t input = 0; input < results.size(); ++input) {
        if (node.needs(input) && results[input].defined()) {
          send(node.edges()[input], std::move(results[input]), node.name());
        }
      }
    }
  }

  Tensor take(const Edge& edge) {
    const auto found = waiting_.find(edge.node->sequence());
    if (found == waiting_.end() || found->second.grads.size() != edge.node->outputs()) return {};
    Tensor& total = found->second.grads[edge.output];
    return total.defined() && autograd::is_sole_owner(total) ? std::move(total) : Tensor();
  }

 private:
  struct Waiting {
    std::shared_ptr<Node> node;
    Gradients grads;
  };

  static void add_second_term(const Node& node, Gradients& grads) {
    if (grads.size() == node.outputs()) return;
    autograd::accumulate(grads.front(), std::move(grads.back()));
    grads.pop_back();
  }

  static void show_to_users(const Node& node, Gradients& grads) {
    if (!node.hooks.empty() || !node.retained.empty()) add_second_term(node, grads);
    for (size_t output = 0; output < grads.size() && !node.hooks.empty(); ++output) {
      if (grads[output].defined()) autograd::run_hooks(node.hooks, output, grads[output]);
    }
    for (const auto& weak : node.retained) {
      const auto state = weak.lock();
      if (state && state->grad_fn.get() == &node && grads[state->output].defined()) {
        autograd::accumulate(state->grad, grads[state->output].clone());
      }
    }
  }

  bool retain_graph_;
  std::map<uint64_t, Waiting, std::greater<>> waiting_;
};

constinit thread_local BackwardPass* running_pass = nullptr;

}  // namespace

Tensor autograd::take_waiting_gradient(const Edge& edge) { return running_pass->take(edge); }

void Tensor::backward(const Tensor& gradient, bool retain_graph) const {
  autograd::check_not_stale(*this, "backward");
  RAMET_CHECK(
      requires_grad(),
      "backward: the tensor does not require a gradient; it was computed under a NoGradGuard, or from "
      "nothing that requires one");
  RAMET_CHECK(gradient.defined() || numel() == 1,
              "backward: a tensor of sizes {} needs a gradient argument; only a single value has a default",
              sizes());
  RAMET_CHECK(!gradient.defined() || gradient.sizes() == sizes(),
              "backward: the gradient has sizes {}, but the tensor has {}", gradient.sizes(), sizes());
  const NoGradGuard no_grad;
  const AutocastGuard no_autocast(false);
  BackwardPass pass(retain_graph);
  const detail::ScopedValue<BackwardPass*> running(running_pass, &pass);
  pass.send(autograd::edge_of(*this), gradient.defined() ? gradient.detach() : ones(sizes(), options()),
            "backward");
  pass.run();
}

}  // namespace ramet
