#include <ramet/core/autograd/anomaly.h>
#include <ramet/core/autograd/dropped.h>
#include <ramet/core/autograd/node.h>
#include <ramet/core/autograd/views.h>
#include <ramet/core/check.h>
#include <ramet/core/guards.h>
#include <ramet/core/ops.h>
#include <ramet/core/profile/hooks.h>
#include <ramet/core/runtime/allocator.h>
#include <ramet/core/strides.h>
#include <ramet/core/tensor_making.h>

namespace ramet::autograd {
namespace {

constinit std::atomic<uint64_t> nodes_made = 0;

/// The end of every path: adds to a leaf's `grad()`.
class AccumulateGrad final : public Node {
 public:
  explicit AccumulateGrad(Tensor leaf) : Node("AccumulateGrad", {}), leaf_(std::move(leaf)) {
    set_differentiable();
  }

  Gradients apply(Gradients& grads) override {
    Tensor gradient = std::move(grads[0]);
    if (!leaf_.requires_grad()) return {};
    RAMET_CHECK(gradient.sizes() == leaf_.sizes(),
                "backward: a leaf changed its sizes from {} to {} after forward", gradient.sizes(),
                leaf_.sizes());
    gradient = gradient.to(leaf_.device(), leaf_.dtype());
    detail::AutogradState& state = *leaf_.impl().autograd;
    run_hooks(state.hooks, 0, gradient);
    const std::scoped_lock lock(state.mutex);
    if (!state.grad.defined()) {
      state.grad = as_gradient_of(leaf_, std::move(gradient));
    } else if (state.grad.requires_grad() || gradient.requires_grad()) {
      // A graph may have saved either of them.
      state.grad = as_gradient_of(leaf_, state.grad + gradient);
    } else if (state.grad.is_sparse() && !gradient.is_sparse()) {
      state.grad = as_gradient_of(leaf_, std::move(gradient)).add_(state.grad);
    } else {
      state.grad.add_(gradient);
    }
    return {};
  }

  bool takes_sparse() const override { return true; }

 private:
  Tensor leaf_;
};

}  // namespace

Node::Node(std::string_view name, std::vector<Edge> edges, size_t outputs)
    : name_(name),
      edges_(std::move(edges)),
      outputs_(outputs),
      sequence_(nodes_made++),
      place_(current_place()) {
  if (profile::is_on()) profile::note_node(sequence_);
}

Node::~Node() {
  // Letting each node destroy the next would take a stack frame for every op of a long chain.
  std::vector<std::shared_ptr<Node>> doomed;
  const auto take_edges = [&](Node& node) {
    for (Edge& edge : node.edges_) {
      if (edge.node) doomed.push_back(std::move(edge.node));
    }
  };
  take_edges(*this);
  while (!doomed.empty()) {
    const std::shared_ptr<Node> node = std::move(doomed.back());
    doomed.pop_back();
    if (node.use_count() == 1) take_edges(*node);
  }
}

Saved::Saved(const Tensor& tensor, std::string_view op) : op_(op) {
  if (!tensor.defined()) return;
  dropped_ = offer_to_drop(tensor);
  if (!dropped_) tensor_ = tensor.detach();
  version_ = tensor.version();
}

const Tensor& Saved::get() const {
  const Tensor& tensor = dropped_ ? recomputed(*dropped_) : tensor_;
  RAMET_CHECK(!tensor.defined() || tensor.version() == version_,
              "{}: its backward needs a {} tensor of sizes {} that was changed in place after forward", op_,
              tensor.dtype(), tensor.sizes());
  return tensor;
}

void throw_released(std::string_view op) {
  fail("{}: an earlier backward freed its saved tensors; pass retain_graph = true to that one", op);
}

detail::AutogradState& state_of(const Tensor& tensor) {
  std::shared_ptr<detail::AutogradState>& state = tensor.impl().autograd;
  if (!state) state = std::make_shared<detail::AutogradState>();
  return *state;
}

Edge edge_of(const Tensor& input) {
  if (!input.requires_grad()) return {};
  catch_up(input);
  detail::AutogradState& state = *input.impl().autograd;
  std::shared_ptr<Node> node = state.grad_fn;
  if (!node) {
    const std::scoped_lock lock(state.mutex);
    node = state.accumulator.lock();
    if (!node) {
      node = std::make_shared<AccumulateGrad>(input);
      state.accumulator = node;
    }
  }
  return {std::move(node), state.output, input.sizes(), input.dtype(), input.device()};
}

void set_history(const Tensor& tensor, std::shared_ptr<Node> node, size_t output) {
  leave_base(tensor);
  detail::AutogradState& state = state_of(tensor);
  if (state.retains_grad) node->retained.emplace_back(tensor.impl().autograd);
  state.grad_fn = std::move(node);
  state.output = output;
  tensor.impl().requires_grad = true;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the copy is the point
void run_hooks(std::vector<Hook> hooks, size_t output, Tensor& gradient) {
  for (const Hook& hook : hooks) {
    if (hook.output != output) continue;
    const Tensor replacement = hook.function(gradient);
    if (!replacement.defined()) continue;
    RAMET_CHECK(replacement.sizes() == gradient.sizes(),
                "backward: a hook turned a gradient of sizes {} into {}", gradient.sizes(),
                replacement.sizes());
    gradient = replacement.to(gradient.device(), gradient.dtype());
  }
}

Tensor as_gradient_of(const Tensor& tensor, Tensor gradient) {
  if (gradient.is_sparse()) return gradient.clone();
  const Dims strides = dense_strides_like(tensor);
  if (!same_strides(tensor.sizes(), gradient.strides(), strides) || !is_sole_owner(gradient))
    gradient = empty_strided(tensor.sizes(), strides, tensor.options()).copy_(gradient);
  if (!is_grad_enabled()) state_of(gradient).is_from_gradient = true;
  return gradient;
}

bool is_sole_owner(Tensor& tensor) {
  if (tensor.is_sparse() || (tensor.requires_grad() && is_grad_enabled())) return false;
  // Any other handle to the old tensor now shows as a second user of the storage.
  tensor = tensor.detach();
  const std::shared_ptr<detail::Storage>& storage = tensor.impl().storage;
  return storage.use_count() == 1 && !storage->is_borrowed() && storage->bytes() == tensor.nbytes() &&
         is_dense(tensor);
}

void accumulate(Tensor& total, Tensor gradient) {
  if (!total.defined()) {
    total = std::move(gradient);
  } else if (!is_grad_enabled() && is_sole_owner(total)) {
    total.add_(gradient);
  } else {
    total = total + gradient;
  }
}

}  // namespace ramet::autograd
