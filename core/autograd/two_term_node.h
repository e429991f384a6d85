#pragma once

#include <ramet/core/autograd/node.h>

namespace ramet::autograd {

/// A node with one output, whose kernel can add as it reads. Where gradients meet at it, the engine saves a
/// pass by leaving the last addition to `apply`, which then gets two terms instead of one gradient.
class TwoTermNode : public Node {
 public:
  using Node::Node;
};

}  // namespace ramet::autograd
