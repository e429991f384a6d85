// The public ways into the engine.

#include <ramet/core/autograd/engine.h>
#include <ramet/core/autograd/grad.h>
#include <ramet/core/check.h>
#include <ramet/core/guards.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/runtime/warning.h>

namespace ramet {
namespace {

constexpr std::string_view kHowToDifferentiateGradients =
    "to differentiate a gradient, compute it with autograd::grad(outputs, inputs, {.create_graph = true})";

autograd::Root root_of(const Tensor& output, const Tensor& gradient, const autograd::PassOptions& pass) {
  const std::string_view caller = pass.caller;
  RAMET_CHECK(output.defined(), "{}: the tensor is undefined", caller);
  autograd::check_not_stale(output, caller);
  RAMET_CHECK(output.requires_grad() || !autograd::is_from_gradient(output),
              "{}: the tensor does not require a gradient, since it was computed from a gradient that is a "
              "constant; {}",
              caller, kHowToDifferentiateGradients);
  RAMET_CHECK(output.requires_grad(),
              "{}: the tensor does not require a gradient; it was computed under a NoGradGuard, or from "
              "nothing that requires one",
              caller);
  RAMET_CHECK(gradient.defined() || output.numel() == 1,
              "{}: a tensor of sizes {} needs a gradient argument; only a single value has a default", caller,
              output.sizes());
  RAMET_CHECK(!gradient.defined() || gradient.sizes() == output.sizes(),
              "{}: the gradient has sizes {}, but the tensor has {}", caller, gradient.sizes(),
              output.sizes());
  if (!gradient.defined()) return {autograd::edge_of(output), ones(output.sizes(), output.options())};
  return {autograd::edge_of(output), pass.create_graph ? gradient : gradient.detach()};
}

Tensor as_result(const Tensor& input, autograd::Arrival arrival, bool create_graph) {
  if (!arrival.is_reached) return {};
  const GradModeGuard grad_mode(create_graph);
  Tensor gradient = arrival.gradient.defined() ? std::move(arrival.gradient) : zeros_like(input);
  if (input.is_leaf()) autograd::run_hooks(input.impl().autograd->hooks, 0, gradient);
  return autograd::as_gradient_of(input, std::move(gradient));
}

}  // namespace

void Tensor::backward(const Tensor& gradient, bool retain_graph) const {
  backward(gradient, retain_graph, /*create_graph=*/false);
}

void Tensor::backward(const Tensor& gradient, bool retain_graph, bool create_graph) const {
  const autograd::PassOptions pass{"backward", retain_graph, create_graph};
  const autograd::Root root = root_of(*this, gradient, pass);
  autograd::backward_to_leaves({&root, 1}, pass);
}

std::vector<Tensor> autograd::grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                                   const GradOptions& options) {
  const std::vector<Tensor>& given = options.grad_outputs;
  RAMET_CHECK(!outputs.empty() && !inputs.empty(), "grad: it needs at least one output and one input");
  RAMET_CHECK(given.empty() || given.size() == outputs.size(),
              "grad: there are {} grad_outputs for {} outputs", given.size(), outputs.size());
  const PassOptions pass{"grad", options.retain_graph.value_or(options.create_graph), options.create_graph};
  std::vector<Root> roots;
  roots.reserve(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i)
    roots.push_back(root_of(outputs[i], given.empty() ? Tensor() : given[i], pass));
  std::vector<Edge> targets;
  for (const Tensor& input : inputs) {
    RAMET_CHECK(input.requires_grad(),
                "grad: input {} does not require a gradient; call set_requires_grad() on it before forward",
                targets.size());
    targets.push_back(edge_of(input));
  }

  std::vector<Tensor> gradients;
  for (Arrival& arrival : backward_to(roots, targets, pass)) {
    RAMET_CHECK(arrival.is_reached || options.allow_unused,
                "grad: the outputs were not computed from input {}; with allow_unused, its gradient is "
                "undefined",
                gradients.size());
    gradients.push_back(as_result(inputs[gradients.size()], std::move(arrival), options.create_graph));
  }
  return gradients;
}

void autograd::warn_if_constant_penalty(const Tensor& loss, const Tensor& term) {
  // Steps along a gradient, as in an attack or an inner loop, add to tensors that have dimensions.
  if (term.requires_grad() || term.numel() != 1 || loss.dim() != 0 || loss.is_leaf() || !is_grad_enabled())
    return;
  warn_once("constant penalty",
            fmt::format("a term that was computed from a gradient is added to a loss, where it is a constant "
                        "and trains nothing; {}, or detach() the term if a constant is meant",
                        kHowToDifferentiateGradients));
}

}  // namespace ramet
