#pragma once

// Backward passes, without the checks of their public forms.

#include <ramet/core/autograd/node.h>

namespace ramet::autograd {

/// Where a pass starts.
struct Root {
  Edge edge;
  Tensor gradient;
};

struct PassOptions {
  std::string_view caller;
  bool retain_graph;
  bool create_graph;
};

/// Adds to `grad()` of every leaf that the roots lead to.
void backward_to_leaves(std::span<const Root> roots, const PassOptions& options);

struct Arrival {
  Tensor gradient;          // Undefined stands for zero.
  bool is_reached = false;  // Whether a path leads here from a root.
};

/// Runs only the nodes that lead to `targets`, and returns what arrives at each. An empty edge gets nothing.
std::vector<Arrival> backward_to(std::span<const Root> roots, std::span<const Edge> targets,
                                 const PassOptions& options);

/// Whether this thread is inside a pass.
bool is_in_backward();

}  // namespace ramet::autograd
