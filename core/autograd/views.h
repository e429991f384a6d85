#pragma once

// How autograd follows writes in place. A tensor and its views share one history, which is that of the base.
// A write through a view gives the base a new one, and each view derives its own from that when next used.

#include <ramet/core/autograd/node.h>

namespace ramet::autograd {

/// Ties `view` to the base of `source`. A view op calls it after it has recorded its backward.
void link_view(const Tensor& view, const Tensor& source);
/// Brings the history of a view up to date. Whoever reads a tensor's `grad_fn` calls it first.
void catch_up(const Tensor& tensor);
/// Makes a view keep its present history, whatever happens to its base.
void leave_base(const Tensor& tensor);
/// Parts a tensor from its base and from its views, before it is given other memory.
void leave_base_and_views(const Tensor& tensor);

/// Before a write to `self` that autograd has to follow. Fails if it cannot.
void prepare_write(const Tensor& self, std::string_view op);
/// After that write, whose values are output number `output` of `node`.
void follow_write(const Tensor& self, std::shared_ptr<Node> node, size_t output, std::string_view op);
/// Before any other write while autograd records. Fails if it would change a result without its history.
void check_unfollowed_write(const Tensor& self, std::string_view op);

}  // namespace ramet::autograd
