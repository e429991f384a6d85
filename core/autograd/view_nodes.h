#pragma once

// The backwards of a view and of a write through one, by where its elements lie in the base. They do not
// depend on the ops that made the view, and cost the view's size where the base's gradient is theirs to
// change.

#include <ramet/core/autograd/node.h>

namespace ramet::autograd {

struct ViewPlace {
  Dims base_sizes;
  Dims base_strides;
  Dims sizes;
  Dims strides;
  int64_t offset;  // From the base's first element.
};

/// The history of a view of `base`.
std::shared_ptr<Node> make_view_node(Edge base, const ViewPlace& place);
/// The history of `base` after `op` has put `values` into a view of it, whose elements do not overlap.
std::shared_ptr<Node> make_write_node(std::string_view op, Edge base, Edge values, const ViewPlace& place);

/// The number of elements from the first to the last, gaps included.
int64_t memory_span(const Dims& sizes, const Dims& strides);

}  // namespace ramet::autograd
