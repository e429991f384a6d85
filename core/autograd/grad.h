#pragma once

// Gradients as values, gradients of gradients, and the search for a NaN's origin.

#include <ramet/core/tensor.h>

namespace ramet::autograd {

struct GradOptions {
  /// The gradient of each output. It may be left out, or undefined, for an output with a single element.
  std::vector<Tensor> grad_outputs = {};
  /// Keeps the graph's saved tensors for another pass. By default it is `create_graph`.
  std::optional<bool> retain_graph = {};
  /// Records how the gradients are computed, so that they can be differentiated in turn.
  bool create_graph = false;
  /// Gives an undefined tensor, and no error, for an input that the outputs do not depend on.
  bool allow_unused = false;
};

/// The gradient of the sum of `outputs` with respect to each of `inputs`, laid out in memory like that input.
/// An input need not be a leaf. Only the ops between the two run backward, and no `grad()` changes.
///
///     Tensor slope = autograd::grad({critic(x).sum()}, {x}, {.create_graph = true})[0];
///     slope.square().sum().backward();
std::vector<Tensor> grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         const GradOptions& options = {});

/// While it lives, the first op of this thread that makes a NaN throws an `Error`, which names the op and its
/// module. That holds in forward and in backward. It is slow, since it reads every result and runs fused ops
/// as plain ones. It is an `OpObserver`, and takes the place of any other.
class [[nodiscard]] DetectAnomalyGuard {
 public:
  DetectAnomalyGuard();
  ~DetectAnomalyGuard();
  DetectAnomalyGuard(const DetectAnomalyGuard&) = delete;
  DetectAnomalyGuard& operator=(const DetectAnomalyGuard&) = delete;

 private:
  struct Scope;
  std::unique_ptr<Scope> scope_;
};

}  // namespace ramet::autograd
