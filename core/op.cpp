#include <ramet/core/autograd/view_nodes.h>
#include <ramet/core/autograd/views.h>
#include <ramet/core/kernels/dispatch.h>
#include <ramet/core/op.h>
#include <ramet/core/runtime/allocator.h>
#include <ramet/core/strides.h>

namespace ramet {
namespace {

constinit thread_local OpObserver* current_observer = nullptr;

/// `repeats_elements` also counts strides that interleave and never meet, so this visits the elements.
bool overlaps_itself(const Tensor& tensor) {
  if (tensor.numel() == 0 || !repeats_elements(tensor)) return false;
  std::vector<bool> taken(autograd::memory_span(tensor.sizes(), tensor.strides()));
  for (int64_t element = 0; element < tensor.numel(); ++element) {
    int64_t offset = 0;
    for (int64_t dim = 0, rest = element; dim < tensor.dim(); rest /= tensor.size(dim++))
      offset += rest % tensor.size(dim) * tensor.stride(dim);
    if (taken[offset]) return true;
    taken[offset] = true;
  }
  return false;
}

}  // namespace

OpObserverGuard::OpObserverGuard(OpObserver& observer)
    : ScopedValue(current_observer, (fusion::run_deferred(), &observer)) {}

bool is_observed() { return current_observer != nullptr; }

void mark_written(const Tensor& tensor) {
  tensor.impl().version->writes.fetch_add(1, std::memory_order_relaxed);
}

Op::Op(std::string_view name, std::span<const Operand> inputs, Attributes attributes, Accepts accepts)
    : name_(name),
      observer_(accepts == kComposed ? nullptr : current_observer),
      hide_inner_ops_(current_observer, accepts == kComposed ? current_observer : nullptr),
      run_inner_ops_(fusion::recording_tape(), accepts == kComposed ? tape_ : nullptr) {
  const Tensor* first = nullptr;
  for (const Operand& input : inputs) {
    const Tensor* tensor = input.tensor();
    if (tensor == nullptr) continue;
    if (!tensor->defined()) {
      check(&input != inputs.data(), "the tensor is undefined");
      continue;
    }
    if (first == nullptr) first = tensor;
    check(tensor->device() == first->device() || (accepts & kAnyDevices) != 0,
          "the tensors are on different devices, {} and {}; move one with to()", first->device(),
          tensor->device());
    if (tensor->is_sparse() && (accepts & kSparseToo) == 0) throw_missing_kernel(name, backend_of(*tensor));
    if (tape_ != nullptr) fusion::before_read(*tape_, *tensor);
    if (tensor->impl().base) autograd::catch_up(*tensor);
    reads_gradient_ = reads_gradient_ || autograd::is_from_gradient(*tensor);
    autograd::check_not_stale(*tensor, name);
  }
  if (observer_ != nullptr) {
    inputs_.assign(inputs.begin(), inputs.end());
    attributes_.assign(attributes);
    observer_->before({name_, inputs_, attributes_});
  }
}

void Op::mark_as_from_gradient(std::span<const Tensor> outputs) {
  if (!is_grad_enabled()) return;
  for (const Tensor& out : outputs) {
    if (out.defined() && !out.requires_grad()) autograd::state_of(out).is_from_gradient = true;
  }
}

void Op::check_floating(const Tensor& tensor, std::string_view role) const {
  check(tensor.is_floating_point(), "{} must have a floating dtype, but has {}", role, tensor.dtype());
}

int64_t Op::wrap_dim(int64_t dim, int64_t rank) const {
  const int64_t limit = std::max<int64_t>(rank, 1);
  check(dim >= -limit && dim < limit, "dimension {} is out of range [{}, {}]", dim, -limit, limit - 1);
  return dim < 0 ? dim + limit : dim;
}

Dims Op::broadcast(const Dims& a, const Dims& b) const {
  const std::optional<Dims> sizes = broadcast_sizes(a, b);
  if (!sizes) fail("the sizes {} and {} do not broadcast", a, b);
  return *sizes;
}

std::vector<autograd::Edge> Op::edges_of(TensorRefs inputs) {
  std::vector<autograd::Edge> edges;
  edges.reserve(inputs.size());
  for (const Tensor& input : inputs) edges.push_back(autograd::edge_of(input));
  return edges;
}

bool Op::begin_write(const Tensor& self, bool others_need_grad) const {
  fusion::before_write(self);
  check(!overlaps_itself(self), "several elements of the tensor share one place in memory; clone() it first");
  if (!is_grad_enabled() || !self.is_floating_point()) return false;
  if (!self.requires_grad() && !others_need_grad) {
    autograd::check_unfollowed_write(self, name_);
    return false;
  }
  check(!(self.requires_grad() && self.is_leaf()),
        "a leaf that requires a gradient cannot be changed in place; use a NoGradGuard");
  autograd::prepare_write(self, name_);
  return true;
}

void Op::rewrite_history(const Tensor& self, std::shared_ptr<Node> node, size_t output) const {
  autograd::follow_write(self, std::move(node), output, name_);
}

void Op::overwrite(const Tensor& self, const Tensor& result) const {
  check(result.sizes() == self.sizes(), "the result has sizes {}, but the tensor to write has {}",
        result.sizes(), self.sizes());
  const Tensor converted = result.to(self.dtype());
  self.detach().copy_(converted.detach());
  const autograd::Edge history = autograd::edge_of(converted);
  rewrite_history(self, history.node, history.output);
}

}  // namespace ramet
