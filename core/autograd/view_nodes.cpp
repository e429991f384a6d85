#include <ramet/core/autograd/view_nodes.h>
#include <ramet/core/autograd/views.h>
#include <ramet/core/autograd/waiting.h>
#include <ramet/core/guards.h>
#include <ramet/core/ops.h>
#include <ramet/core/strides.h>
#include <ramet/core/tensor_making.h>

namespace ramet::autograd {
namespace {

/// A gradient of the base that is laid out as the base is, so that the view's strides apply to it. Under
/// `create_graph`, autograd follows the writes to it like any others.
class BaseGradient {
 public:
  /// Starts from `total`, or from zeros if that is undefined.
  BaseGradient(const ViewPlace& place, Tensor total, const TensorOptions& options) : place_(place) {
    if (total.defined() && !is_grad_enabled() &&
        same_strides(place.base_sizes, total.strides(), place.base_strides) && is_sole_owner(total)) {
      memory_ = alias(total, total.numel(), 1, 0);
      return;
    }
    memory_ = empty(memory_span(place.base_sizes, place.base_strides), options);
    total.defined() ? whole().copy_(total) : memory_.zero_();
  }

  Tensor whole() const { return seen_as(place_.base_sizes, place_.base_strides, 0); }
  Tensor part() const { return seen_as(place_.sizes, place_.strides, place_.offset); }

  void add_to_part(const Tensor& terms) const {
    const Tensor target = part();
    if (!repeats_elements(target)) {
      target.add_(terms);
      return;
    }
    const Tensor positions = arange(memory_.numel(), {kInt64, memory_.device()});
    const Tensor shown = alias(positions, place_.sizes, place_.strides, place_.offset);
    memory_.copy_(index_add(memory_, 0, shown.flatten(), terms.flatten()));
  }

 private:
  Tensor seen_as(const Dims& sizes, const Dims& strides, int64_t offset) const {
    Tensor view = alias(memory_, sizes, strides, offset);
    if (is_grad_enabled() && memory_.requires_grad()) {
      const ViewPlace place{memory_.sizes(), memory_.strides(), sizes, strides, offset};
      set_history(view, make_view_node(edge_of(memory_), place));
    }
    link_view(view, memory_);
    return view;
  }

  const ViewPlace& place_;
  Tensor memory_;
};

class StridedViewNode final : public Node {
 public:
  StridedViewNode(Edge base, const ViewPlace& place) : Node("view", {std::move(base)}), place_(place) {
    set_differentiable();
  }

  Gradients apply(Gradients& grads) override {
    const BaseGradient total(place_, take_waiting_gradient(edges()[0]), grads[0].options());
    total.add_to_part(grads[0]);
    return {total.whole()};
  }

 private:
  ViewPlace place_;
};

class ViewWriteNode final : public Node {
 public:
  ViewWriteNode(std::string_view op, Edge base, Edge values, const ViewPlace& place)
      : Node(op, {std::move(base), std::move(values)}), place_(place) {
    set_differentiable();
  }

  Gradients apply(Gradients& grads) override {
    const TensorOptions options = grads[0].options();
    const BaseGradient total(place_, std::move(grads[0]), options);
    Tensor for_values = needs(1) ? total.part().clone() : Tensor();
    if (!needs(0)) return {Tensor(), std::move(for_values)};
    total.part().zero_();
    return {total.whole(), std::move(for_values)};
  }

 private:
  ViewPlace place_;
};

}  // namespace

std::shared_ptr<Node> make_view_node(Edge base, const ViewPlace& place) {
  return std::make_shared<StridedViewNode>(std::move(base), place);
}

std::shared_ptr<Node> make_write_node(std::string_view op, Edge base, Edge values, const ViewPlace& place) {
  return std::make_shared<ViewWriteNode>(op, std::move(base), std::move(values), place);
}

int64_t memory_span(const Dims& sizes, const Dims& strides) {
  if (sizes.product() == 0) return 0;
  int64_t span = 1;
  for (size_t i = 0; i < sizes.size(); ++i) span += (sizes[i] - 1) * strides[i];
  return span;
}

}  // namespace ramet::autograd
