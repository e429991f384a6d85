#pragma once

// What a backward needs to be differentiable itself. See docs/contributing/kernels.md.

#include <ramet/core/autograd/node.h>

namespace ramet::autograd {

/// `value`, as the sum of the tensors that `edges` lead to. It may have another dtype than they, and their
/// elements under other sizes. Where nothing is recorded, it is `value` as it came.
Tensor with_history(const Tensor& value, std::vector<Edge> edges);

/// A backward by way of a definition in plain ops. `inputs` came from `node.input`, in the order of the
/// node's edges, and `outputs` were computed from them. Any tensor may be undefined.
Gradients backward_through(const Node& node, const std::vector<Tensor>& inputs,
                           const std::vector<Tensor>& outputs, const Gradients& grads);
/// The same for one tensor that was computed from one other.
Tensor backward_through(const Tensor& input, const Tensor& output, const Tensor& grad);

/// A linear function of one tensor. Neither its argument nor its result is part of the graph.
using LinearMap = std::function<Tensor(const Tensor&)>;

/// `map(x)`, recorded so that its backward is `transposed`, whose backward is `map` again, and so on.
Tensor apply_linear_map(std::string_view op, const Tensor& x, const LinearMap& map,
                        const LinearMap& transposed);

/// `result`, which is flat in `x`: the gradient that it gives `x` is zeros.
Tensor flat_in(const Tensor& result, const Tensor& x);

/// Runs a node that is not differentiable, and gives its results a history that fails when it is followed.
Gradients apply_once(Node& node, Gradients& grads);

}  // namespace ramet::autograd
