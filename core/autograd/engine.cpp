// Walks the graph backwards.

#include <ramet/core/autograd/anomaly.h>
#include <ramet/core/autograd/engine.h>
#include <ramet/core/autograd/second_order.h>
#include <ramet/core/autograd/two_term_node.h>
#include <ramet/core/autograd/waiting.h>
#include <ramet/core/check.h>
#include <ramet/core/fusion/scope.h>
#include <ramet/core/guards.h>
#include <ramet/core/ops.h>
#include <ramet/core/profile/hooks.h>
#include <ramet/core/strides.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

namespace ramet {
namespace {

using autograd::Arrival;
using autograd::Edge;
using autograd::Gradients;
using autograd::Node;
using autograd::PassOptions;
using autograd::Root;

/// Undoes a broadcast from `sizes`.
Tensor sum_to_sizes(const Tensor& gradient, const Dims& sizes) {
  const size_t added = gradient.sizes().size() - sizes.size();
  Dims dims;
  for (size_t i = 0; i < gradient.sizes().size(); ++i) {
    if (gradient.sizes()[i] != (i < added ? 1 : sizes[i - added])) dims.push_back(static_cast<int64_t>(i));
  }
  return (dims.empty() ? gradient : sum(gradient, dims)).reshape(sizes);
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

bool is_same_place(const Edge& a, const Edge& b) { return a.node == b.node && a.output == b.output; }

/// The part of a graph that lies between some roots and some targets.
class Route {
 public:
  Route(std::span<const Root> roots, std::span<const Edge> targets)
      : targets_(targets), arrivals_(targets.size()) {
    uint64_t oldest = UINT64_MAX;
    for (size_t i = 0; i < targets.size(); ++i) {
      if (!targets[i].node) continue;
      targets_at_.emplace(targets[i].node.get(), i);
      oldest = std::min(oldest, targets[i].node->sequence());
    }
    // No node leads to a newer one, so the search need not go past the oldest target.
    std::map<uint64_t, const Node*> found;
    std::vector<const Node*> unexplored;
    const auto follow = [&](const Edge& edge) {
      if (!edge.node || edge.node->sequence() < oldest) return;
      for (const auto& [node, i] : targets_at(*edge.node))
        arrivals_[i].is_reached |= is_same_place(edge, targets[i]);
      if (found.emplace(edge.node->sequence(), edge.node.get()).second) unexplored.push_back(edge.node.get());
    };
    for (const Root& root : roots) follow(root.edge);
    while (!unexplored.empty()) {
      const Node* node = unexplored.back();
      unexplored.pop_back();
      std::ranges::for_each(node->edges(), follow);
    }
    for (const auto& [sequence, node] : found) {
      if (std::ranges::any_of(node->edges(), [&](const Edge& edge) { return takes(edge); }))
        passed_.insert(node);
    }
  }

  bool passes(const Node& node) const { return passed_.contains(&node); }
  bool ends_at(const Node& node) const { return targets_at_.contains(&node); }

  bool takes(const Edge& edge) const {
    return edge.node &&
           (passes(*edge.node) || std::ranges::any_of(targets_at(*edge.node), [&](const auto& entry) {
              return is_same_place(edge, targets_[entry.second]);
            }));
  }

  void arrive(const Node& node, const Gradients& grads) {
    for (const auto& [same_node, i] : targets_at(node)) arrivals_[i].gradient = grads[targets_[i].output];
  }
  std::vector<Arrival> take_arrivals() { return std::move(arrivals_); }

 private:
  using TargetIndex = std::unordered_multimap<const Node*, size_t>;

  std::ranges::subrange<TargetIndex::const_iterator> targets_at(const Node& node) const {
    const auto [first, last] = targets_at_.equal_range(&node);
    return {first, last};
  }

  std::span<const Edge> targets_;
  TargetIndex targets_at_;
  std::unordered_set<const Node*> passed_;
  std::vector<Arrival> arrivals_;
};

class BackwardPass;

constinit thread_local BackwardPass* running_pass = nullptr;

/// A node is newer than all those it leads to. So by the time it is the newest one waiting, all of its
/// gradients have arrived, and no pass over the graph is needed to count them.
class BackwardPass {
 public:
  /// Without a `route`, it runs every node that gets a gradient.
  BackwardPass(const PassOptions& options, Route* route) : options_(options), route_(route) {}

  void run(std::span<const Root> roots) {
    const fusion::EagerGuard eager;
    const GradModeGuard grad_mode(options_.create_graph);
    const AutocastGuard no_autocast(false);
    const detail::ScopedValue<BackwardPass*> running(running_pass, this);
    for (const Root& root : roots) {
      if (route_ == nullptr || route_->takes(root.edge)) send(root.edge, root.gradient, options_.caller);
    }
    while (!waiting_.empty()) {
      Waiting next = std::move(waiting_.extract(waiting_.begin()).mapped());
      visit(*next.node, next.grads);
    }
  }

  /// Only the node that is being applied does without some of its inputs.
  bool skips(const Node& node, const Edge& edge) const {
    return route_ != nullptr && &node == applied_ && !route_->takes(edge);
  }

  Tensor take(const Edge& edge) {
    const auto found = waiting_.find(edge.node->sequence());
    if (found == waiting_.end() || found->second.grads.size() != edge.node->outputs()) return {};
    Tensor& total = found->second.grads[edge.output];
    const bool is_free = total.defined() && !options_.create_graph && autograd::is_sole_owner(total);
    return is_free ? std::move(total) : Tensor();
  }

 private:
  struct Waiting {
    std::shared_ptr<Node> node;
    Gradients grads;
  };

  void send(const Edge& edge, Tensor gradient, std::string_view from) {
    Waiting& waiting = waiting_[edge.node->sequence()];
    if (!waiting.node) waiting = {edge.node, Gradients(edge.node->outputs())};
    gradient = fit_to_input(std::move(gradient), edge, from);
    if (waiting.grads[edge.output].defined() && !options_.create_graph &&
        dynamic_cast<autograd::TwoTermNode*>(edge.node.get())) {
      add_second_term(*edge.node, waiting.grads);
      return waiting.grads.push_back(std::move(gradient));
    }
    autograd::accumulate(waiting.grads[edge.output], std::move(gradient));
  }

  void visit(Node& node, Gradients& grads) {
    const profile::Span span(profile::Kind::Backward, node.name(), node.sequence());
    show_to_users(node, grads);
    if (route_ != nullptr && !route_->passes(node)) return;
    applied_ = &node;
    const auto apply = [&] {
      return options_.create_graph && !node.is_differentiable() ? autograd::apply_once(node, grads)
                                                                : node.apply(grads);
    };
    Gradients results = autograd::is_detecting_anomalies() ? autograd::apply_watched(node, apply) : apply();
    grads.clear();
    if (!options_.retain_graph) node.release();
    for (size_t input = 0; input < results.size(); ++input) {
      if (node.needs(input) && results[input].defined()) {
        send(node.edges()[input], std::move(results[input]), node.name());
      }
    }
    applied_ = nullptr;
  }

  static void add_second_term(const Node& node, Gradients& grads) {
    if (grads.size() == node.outputs()) return;
    autograd::accumulate(grads.front(), std::move(grads.back()));
    grads.pop_back();
  }

  void show_to_users(const Node& node, Gradients& grads) {
    if (!node.hooks.empty() || !node.retained.empty() || (route_ != nullptr && route_->ends_at(node)))
      add_second_term(node, grads);
    for (size_t output = 0; output < grads.size() && !node.hooks.empty(); ++output) {
      if (grads[output].defined()) autograd::run_hooks(node.hooks, output, grads[output]);
    }
    if (route_ != nullptr) return route_->arrive(node, grads);
    for (const auto& weak : node.retained) {
      const auto state = weak.lock();
      if (state && state->grad_fn.get() == &node && grads[state->output].defined()) {
        autograd::accumulate(state->grad, grads[state->output].clone());
        autograd::state_of(state->grad).is_from_gradient = !options_.create_graph;
      }
    }
  }

  PassOptions options_;
  Route* route_;
  const Node* applied_ = nullptr;
  std::map<uint64_t, Waiting, std::greater<>> waiting_;
};

}  // namespace

bool Node::needs(size_t input) const {
  const Edge& edge = edges_[input];
  return edge.node != nullptr && (running_pass == nullptr || !running_pass->skips(*this, edge));
}

Tensor autograd::take_waiting_gradient(const Edge& edge) { return running_pass->take(edge); }

bool autograd::is_in_backward() { return running_pass != nullptr; }

void autograd::backward_to_leaves(std::span<const Root> roots, const PassOptions& options) {
  BackwardPass(options, nullptr).run(roots);
}

std::vector<Arrival> autograd::backward_to(std::span<const Root> roots, std::span<const Edge> targets,
                                           const PassOptions& options) {
  Route route(roots, targets);
  BackwardPass(options, &route).run(roots);
  return route.take_arrivals();
}

}  // namespace ramet
