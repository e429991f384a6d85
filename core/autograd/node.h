#pragma once

// The autograd graph.

#include <ramet/core/tensor.h>

#include <atomic>
#include <mutex>
#include <span>
#include <string_view>

namespace ramet::autograd {

class DroppedTensor;
class Node;

/// One for each input or output of a node; undefined stands for zero.
using Gradients = std::vector<Tensor>;

/// Where the gradient of one input goes, and what it must look like there.
struct Edge {
  std::shared_ptr<Node> node;  // Null if the input needs no gradient.
  size_t output = 0;
  Dims sizes;
  DType dtype = kFloat32;
  Device device;
};

struct Hook {
  int handle;
  size_t output;
  GradientHook function;
};

/// The backward of one call of an op.
class Node : public std::enable_shared_from_this<Node> {
 public:
  /// `name` must outlive the node.
  Node(std::string_view name, std::vector<Edge> edges, size_t outputs = 1);
  virtual ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  /// From the outputs' gradients to the inputs'. The engine undoes broadcasting and type promotion
  /// afterwards.
  virtual Gradients apply(Gradients& grads) = 0;
  /// Frees what was saved for `apply`.
  virtual void release() {}
  /// Other nodes are given a sparse gradient in dense form.
  virtual bool takes_sparse() const { return false; }

  /// Promises that `apply` is made of differentiable ops whenever `is_grad_enabled()`, which it is under
  /// `create_graph`. Differentiating the results of any other node is an error.
  void set_differentiable() { is_differentiable_ = true; }
  bool is_differentiable() const { return is_differentiable_; }
  /// For that error: a literal that goes on from "it has no second derivative".
  void set_obstacle(std::string_view obstacle) { obstacle_ = obstacle; }
  std::string_view obstacle() const { return obstacle_; }
  /// A saved input, which gets its history back under `create_graph`. It may have been converted or reshaped.
  Tensor input(size_t index, const Tensor& value) const;
  /// The same for a saved output, as the op returned it.
  Tensor output(const Tensor& value, size_t index = 0) const;

  std::string_view name() const { return name_; }
  /// The module that made it, if a `DetectAnomalyGuard` was watching.
  const std::string* place() const { return place_; }
  const std::vector<Edge>& edges() const { return edges_; }
  size_t outputs() const { return outputs_; }
  /// Whether the input has a gradient, and the running pass asks for it.
  bool needs(size_t input) const;
  /// Greater than that of every node that this one leads to.
  uint64_t sequence() const { return sequence_; }

  std::vector<Hook> hooks;
  /// The outputs that keep their gradient although they are not leaves.
  std::vector<std::weak_ptr<detail::AutogradState>> retained;

 protected:
  void set_outputs(size_t count) { outputs_ = count; }

 private:
  std::string_view name_;
  std::vector<Edge> edges_;
  size_t outputs_;
  uint64_t sequence_;
  const std::string* place_;
  std::string_view obstacle_;
  bool is_differentiable_ = false;
};

/// A tensor kept for backward. It does not hold the graph, so a node may save its own output.
class Saved {
 public:
  Saved() = default;
  Saved(const Tensor& tensor, std::string_view op);

  /// Fails if the tensor has been written to since.
  const Tensor& get() const;

 private:
  Tensor tensor_;
  std::shared_ptr<DroppedTensor> dropped_;  // In place of the tensor, inside a `checkpoint`.
  uint64_t version_ = 0;
  std::string_view op_;
};

[[noreturn]] void throw_released(std::string_view op);

/// Made on first use.
detail::AutogradState& state_of(const Tensor& tensor);
Edge edge_of(const Tensor& input);
/// Makes `tensor` output number `output` of `node`.
void set_history(const Tensor& tensor, std::shared_ptr<Node> node, size_t output = 0);
/// Fails for a view that is not tied to its base, once autograd has followed a write to that base.
void check_not_stale(const Tensor& tensor, std::string_view op);

/// Takes a copy of `hooks`, because a hook may remove itself.
void run_hooks(std::vector<Hook> hooks, size_t output, Tensor& gradient);
/// Adds `gradient` to `total`, which may be undefined. It writes in place only to memory that nobody else
/// sees.
void accumulate(Tensor& total, Tensor gradient);
/// `gradient` in memory of its own, laid out like `tensor`, so that an optimizer can walk both flat.
Tensor as_gradient_of(const Tensor& tensor, Tensor gradient);
/// Whether `tensor` is a gradient without a history, or was computed from one.
inline bool is_from_gradient(const Tensor& tensor);
/// For a `term` that is. Warns if adding it to `loss` looks like a penalty that lacks `create_graph`.
void warn_if_constant_penalty(const Tensor& loss, const Tensor& term);
/// Whether this handle alone reaches its storage. The handle is replaced by an equal, detached one, unless
/// its history is being recorded.
bool is_sole_owner(Tensor& tensor);

}  // namespace ramet::autograd

namespace ramet::detail {

/// Shared by a tensor, its views and its detached copies.
struct VersionCounter {
  std::atomic<uint64_t> writes = 0;
  uint64_t history_changes = 0;  // The writes that autograd followed.
  std::string_view last_history_change;

  /// One of the tensors that count here, and what its views share. See core/autograd/views.h.
  struct Base {
    std::weak_ptr<TensorImpl> tensor;
    std::weak_ptr<ViewBase> views;
  };
  std::vector<Base> bases;
  std::mutex mutex;  // Several threads may take views of one tensor.
};

struct AutogradState {
  std::shared_ptr<autograd::Node> grad_fn;  // Null for a leaf.
  size_t output = 0;
  Tensor grad;
  bool retains_grad = false;
  bool is_from_gradient = false;

  // For a leaf. Several threads may build graphs on one.
  std::vector<autograd::Hook> hooks;
  std::weak_ptr<autograd::Node> accumulator;
  std::mutex mutex;
};

}  // namespace ramet::detail

inline bool ramet::autograd::is_from_gradient(const Tensor& tensor) {
  return tensor.impl().autograd && tensor.impl().autograd->is_from_gradient;
}
