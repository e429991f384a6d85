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
class Node {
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

  std::string_view name() const { return name_; }
  const std::vector<Edge>& edges() const { return edges_; }
  size_t outputs() const { return outputs_; }
  bool needs(size_t input) const { return edges_[input].node != nullptr; }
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
/// Fails for a view whose base has since been written to by an op that autograd follows.
void check_not_stale(const Tensor& tensor, std::string_view op);

/// Takes a copy of `hooks`, because a hook may remove itself.
void run_hooks(std::vector<Hook> hooks, size_t output, Tensor& gradient);
/// Adds `gradient` to `total`, which may be undefined. It writes in place only to memory that nobody else
/// sees.
void accumulate(Tensor& total, Tensor gradient);
/// Whether this handle alone reaches its storage. The handle is replaced by an equal, detached one.
bool is_sole_owner(Tensor& tensor);

}  // namespace ramet::autograd

namespace ramet::detail {

/// Shared by a tensor, its views and its detached copies.
struct VersionCounter {
  std::atomic<uint64_t> writes = 0;
  uint64_t history_changes = 0;  // The writes that autograd followed.
  std::string_view last_history_change;
};

struct AutogradState {
  std::shared_ptr<autograd::Node> grad_fn;  // Null for a leaf.
  size_t output = 0;
  Tensor grad;
  bool retains_grad = false;

  // For a leaf. Several threads may build graphs on one.
  std::vector<autograd::Hook> hooks;
  std::weak_ptr<autograd::Node> accumulator;
  std::mutex mutex;
};

}  // namespace ramet::detail
