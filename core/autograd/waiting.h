#pragma once

#include <ramet/core/autograd/node.h>

namespace ramet::autograd {

/// For a node's backward that changes few elements of a large gradient. Takes back what the running pass has
/// summed for `edge` so far, which the node must add its own part to and return. It is undefined if there is
/// none, or if somebody else can see its memory.
Tensor take_waiting_gradient(const Edge& edge);

}  // namespace ramet::autograd
