// `linear`, and chains of it with activations between them.
//
// Each layer has a backward node of its own. Nobody else sees the tensor between two layers, so the later
// one's product can apply the earlier one's derivative, and hand on the gradient from before the activation.

#include <ramet/core/autograd/second_order.h>
#include <ramet/core/autograd/waiting.h>
#include <ramet/core/compressed.h>
#include <ramet/core/fused_op.h>
#include <ramet/core/fusion/defer.h>
#include <ramet/core/kernels/reductions.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/add_linear.h>
#include <ramet/core/ops/factors.h>
#include <ramet/core/ops/precision.h>
#include <ramet/core/runtime/bf16_weight_cache.h>

#include <algorithm>

namespace ramet {
namespace {

bool is_gelu(Activation activation) {
  return activation == Activation::Gelu || activation == Activation::GeluTanh;
}

/// The operands of the product before a GELU. Its aux may be the derivative, so a second derivative computes
/// that product again. Backward keeps the rows anyway, unless the weight is frozen; then there are none here.
struct GeluProduct {
  Tensor rows = {};
  Tensor weight = {};
  Tensor bias = {};
};

/// What is kept of an activation for its backward.
class SavedActivation {
 public:
  SavedActivation() = default;
  SavedActivation(Op& op, Activation activation, const Tensor& aux, const GeluProduct& product)
      : kind_(activation), aux_(op.save(aux)) {
    if (product.rows.defined())
      product_ = std::make_shared<std::array<Saved, 3>>(
          std::array{op.save(product.rows), op.save(product.weight), op.save(product.bias)});
  }

  Activation kind() const { return kind_; }
  const Tensor& aux() const { return aux_.get(); }
  bool knows_input() const { return !is_gelu(kind_) || product_ != nullptr; }

  /// As a matrix, outside the graph. A ReLU's result does as well as its input.
  Tensor input() const {
    if (!is_gelu(kind_)) return as_matrix(aux());
    const auto& [rows, weight, bias] = *product_;
    return linear(rows.get(), weight.get().to(rows.get().dtype()), bias.get());
  }

 private:
  Activation kind_ = Activation::None;
  Saved aux_;
  std::shared_ptr<const std::array<Saved, 3>> product_;
};

/// An activation whose backward is left to the next layer, as is that of the bias before it.
struct Pending {
  Activation activation = Activation::None;
  Tensor aux = {};
  Tensor bias = {};
  GeluProduct product = {};
};

/// The edges of a layer's node.
enum Input : uint8_t { kInput, kWeight, kBias, kPendingBias, kSum };

Tensor room_for_bias_gradient(const Node& node, Input bias, const Tensor& grad) {
  if (!node.needs(bias)) return {};
  return empty(node.edges()[bias].sizes, {kernels::compute_dtype(grad.dtype()), grad.device()});
}

/// Where several layers read one input, each product adds to the gradient of those before it.
Tensor input_gradient(const Node& node, const Tensor& grad, const Tensor& weight) {
  const autograd::Edge& input = node.edges()[kInput];
  const DType dtype = factor_gradient_dtype(node, kInput, grad);
  const bool can_add = input.dtype == dtype && grad.numel() > 0 && weight.numel() > 0;
  Tensor total = can_add ? autograd::take_waiting_gradient(input) : Tensor();
  if (!total.defined()) return multiply_factors(input.sizes, dtype, grad, weight);
  total = total.contiguous();
  kernels::add_matmul(as_matrix(total), grad, weight);
  return total;
}

struct LayerBackward {
  Saved rows;
  Saved weight;  // Perhaps not yet rounded.
  SavedActivation own;
  SavedActivation pending;

  Gradients operator()(const Tensor& grad_y, const Node& node) const {
    if (is_grad_enabled()) return recorded(as_matrix(grad_y), node);
    Gradients grads(node.edges().size());
    Tensor grad = as_matrix(grad_y).contiguous();
    if (own.kind() != Activation::None) {
      const Tensor activated = std::exchange(grad, empty(grad.sizes(), grad.options()));
      grads[kBias] = room_for_bias_gradient(node, kBias, grad);
      kernels::activation_backward(grad, activated, grads[kBias], own.kind(), own.aux());
    } else if (node.needs(kBias)) {
      grads[kBias] = bias_gradient(grad, grad.size(1));
    }

    if (node.needs(kWeight)) {
      grads[kWeight] = multiply_factors(node.edges()[kWeight].sizes,
                                        factor_gradient_dtype(node, kWeight, grad), grad.t(), rows.get());
    }
    if (!node.needs(kInput) && !node.needs(kPendingBias)) return grads;
    const Tensor matrix = as_weight_factor(weight.get(), grad.dtype());
    if (pending.kind() == Activation::None) {
      grads[kInput] = input_gradient(node, grad, matrix);
    } else {
      grads[kInput] = empty(node.edges()[kInput].sizes, grad.options());
      grads[kPendingBias] = room_for_bias_gradient(node, kPendingBias, grad);
      kernels::matmul_activation_backward(as_matrix(grads[kInput]), grad, matrix, grads[kPendingBias],
                                          pending.kind(), pending.aux());
    }
    return grads;
  }

  /// The same in differentiable ops.
  Gradients recorded(Tensor grad, const Node& node) const {
    const std::vector<autograd::Edge>& edges = node.edges();
    if (own.kind() != Activation::None) {
      const Tensor product = own.input().detach();
      Op op(node.name(), {product});
      const auto layer =
          op.make_node(edges, 1,
                       [plain = LayerBackward{rows, weight, {}, pending}](
                           const Gradients& grads, const Node& self) { return plain(grads[0], self); });
      layer->set_differentiable();
      autograd::set_history(product, layer);
      grad = autograd::backward_through(product, activate(product, own.kind()), grad);
    }

    const bool is_pending = pending.kind() != Activation::None;
    const Tensor before =
        is_pending ? autograd::with_history(pending.input(), {edges[kInput], edges[kPendingBias]}) : Tensor();
    const Tensor activated = is_pending ? activate(before, pending.kind()) : Tensor();
    Gradients grads(edges.size());
    grads[kBias] = grad;
    if (node.needs(kWeight))
      grads[kWeight] = matmul(grad.t(), is_pending ? activated : node.input(kInput, rows.get()));
    if (!node.needs(kInput) && !node.needs(kPendingBias)) return grads;
    grad = matmul(grad, node.input(kWeight, weight.get()).to(grad.dtype()));
    if (is_pending) grad = autograd::backward_through(before, activated, grad);
    grads[kInput] = grad.reshape(edges[kInput].sizes);
    grads[kPendingBias] = grad;
    return grads;
  }
};

void check_layer(const Op& op, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  op.check(weight.dim() == 2, "the weight must be [out_features, in_features], but has sizes {}",
           weight.sizes());
  op.check(x.dim() > 0 && x.size(-1) == weight.size(1),
           "the input has sizes {}, but the weight {} takes {} features in the last dimension", x.sizes(),
           weight.sizes(), weight.size(1));
  if (bias.defined()) {
    op.check(bias.sizes() == Dims{weight.size(0)}, "the bias has sizes {}, but the weight {} has {} outputs",
             bias.sizes(), weight.sizes(), weight.size(0));
  }
}

/// Takes over what is `pending`, and leaves its own activation there unless it is the last layer. Only a
/// layer without any activation may have empty tensors.
Tensor apply_layer(const Tensor& x, const FeedForwardLayer& layer, Pending& pending, bool is_last) {
  const auto& [weight, bias, activation] = layer;
  Op op("linear", {x, weight, bias});
  check_layer(op, x, weight, bias);
  const DType dtype = product_dtype(op, x, weight);
  const Tensor rows = as_factor(as_matrix(x.detach()), dtype);
  const Tensor matrix = as_weight_factor(weight, dtype);
  const Tensor offsets = as_kernel_vector(bias, dtype);
  const bool recorded = needs_grad(x, weight, bias);

  Dims sizes = x.sizes();
  sizes.back() = weight.size(0);
  Tensor y = empty(sizes, {dtype, x.device()});
  Tensor aux = activation == Activation::Relu ? y : Tensor();
  if (rows.numel() == 0 || matrix.numel() == 0) {
    offsets.defined() ? y.copy_(offsets) : y.zero_();
  } else if (recorded && activation != Activation::None && !aux.defined()) {
    aux = empty(sizes, y.options());
    kernels::matmul_with_aux(as_matrix(y), rows, matrix.t(), offsets, activation, aux);
  } else {
    kernels::matmul(as_matrix(y), rows, matrix.t(), offsets, activation);
  }

  const bool defers = !is_last && activation != Activation::None;
  const GeluProduct product =
      is_gelu(activation) && needs_grad(weight) ? GeluProduct{rows, weight, bias} : GeluProduct{};
  const Pending before = std::exchange(pending, defers ? Pending{activation, aux, bias, product} : Pending{});
  if (recorded) {
    const Tensor none;
    LayerBackward backward{.rows = op.save(weight.requires_grad() ? rows : none),
                           .weight = op.save(x.requires_grad() ? weight_to_save(weight, matrix) : none),
                           .own = defers ? SavedActivation() : SavedActivation(op, activation, aux, product),
                           .pending = x.requires_grad()
                                          ? SavedActivation(op, before.activation, before.aux, before.product)
                                          : SavedActivation()};
    const bool is_differentiable = backward.own.knows_input() && backward.pending.knows_input();
    Node& node = op.record(y, {x, weight, defers ? none : bias, before.bias}, std::move(backward));
    is_differentiable
        ? node.set_differentiable()
        : node.set_obstacle(
              "where feed_forward fuses a frozen weight with a GELU; call linear and gelu apart");
  }
  return op.done(std::move(y));
}

bool has_elements(const Tensor& tensor) { return tensor.defined() && tensor.numel() > 0; }

Tensor decompose_feed_forward(const Tensor& x, std::span<const FeedForwardLayer> layers) {
  Tensor y = x;
  for (const auto& [weight, bias, activation] : layers) y = activate(linear(y, weight, bias), activation);
  return y;
}

bool feed_forward_fits(const Tensor& x, std::span<const FeedForwardLayer> layers) {
  return has_elements(x) && std::ranges::all_of(layers, [](const FeedForwardLayer& layer) {
           return has_elements(layer.weight) && !update_of(layer.weight);
         });
}

Tensor fused_feed_forward(const Tensor& x, std::span<const FeedForwardLayer> layers) {
  Tensor y = x;
  Pending pending;
  for (const FeedForwardLayer& layer : layers) y = apply_layer(y, layer, pending, &layer == &layers.back());
  return y;
}

Tensor decompose_add_linear(Tensor& sum, const Tensor& x, const Tensor& weight) {
  return sum + linear(x, weight);
}

bool add_linear_fits(Tensor& sum, const Tensor& x, const Tensor& weight) {
  if (!has_elements(sum) || !has_elements(x) || weight.dim() != 2 || x.dim() == 0 || is_compressed(weight))
    return false;
  Dims sizes = x.sizes();
  sizes.back() = weight.size(0);
  const bool rounds = is_autocast_enabled() && x.dtype() != kFloat64;
  return sum.sizes() == sizes && sum.dtype() == (rounds ? kBFloat16 : x.dtype()) && sum.is_contiguous();
}

Tensor fused_add_linear(Tensor& sum, const Tensor& x, const Tensor& weight) {
  Op op("linear", {x, weight, sum});
  check_layer(op, x, weight, {});
  const DType dtype = product_dtype(op, x, weight);
  const Tensor rows = as_factor(as_matrix(x.detach()), dtype);
  const Tensor matrix = as_weight_factor(weight, dtype);
  const bool recorded = needs_grad(sum, x, weight);
  autograd::Edge to_sum = autograd::edge_of(sum);
  Tensor y = std::exchange(sum, {}).detach();
  if (!autograd::is_sole_owner(y)) y = y.clone();
  kernels::add_matmul(as_matrix(y), rows, matrix.t());
  if (!recorded) return y;

  const LayerBackward layer{.rows = op.save(weight.requires_grad() ? rows : Tensor()),
                            .weight = op.save(x.requires_grad() ? weight_to_save(weight, matrix) : Tensor()),
                            .own = {},
                            .pending = {}};
  const auto node = op.make_node({autograd::edge_of(x), autograd::edge_of(weight), {}, {}, std::move(to_sum)},
                                 1, [layer](const Gradients& grads, const Node& self) {
                                   Gradients results = layer(grads[0], self);
                                   results[kSum] = grads[0];
                                   return results;
                                 });
  node->set_differentiable();
  autograd::set_history(y, node);
  return y;
}

}  // namespace

Tensor add_linear(Tensor sum, const Tensor& x, const Tensor& weight) {
  return FusedOp{decompose_add_linear, fused_add_linear, add_linear_fits}(sum, x, weight);
}

Tensor bias_gradient(const Tensor& grad, int64_t columns) {
  Tensor out = empty({columns}, {kernels::compute_dtype(grad.dtype()), grad.device()});
  if (columns > 0) kernels::sum(out, grad, {.extent = grad.numel() / columns, .inner = columns}, 1);
  return out;
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (auto later = fusion::defer("linear", linear, x, weight, bias)) return *std::move(later);
  // An observer knows the weight only as a whole.
  if (const std::optional<LowRank> update = is_observed() ? std::nullopt : update_of(weight)) {
    const Tensor y = linear(x, without_update(weight), bias);
    return y + linear(linear(x, update->right.to(weight.dtype())), update->left.to(weight.dtype()));
  }
  Pending nothing;
  return apply_layer(x, {weight, bias}, nothing, /*is_last=*/true);
}

Tensor activate(const Tensor& x, Activation activation) {
  switch (activation) {
    case Activation::Relu: return relu(x);
    case Activation::Gelu: return gelu(x);
    case Activation::GeluTanh: return gelu(x, GeluApproximation::Tanh);
    default: return x;
  }
}

Tensor feed_forward(const Tensor& x, std::span<const FeedForwardLayer> layers) {
  using Layers = std::vector<FeedForwardLayer>;
  if (fusion::recording_tape() != nullptr) {
    const auto again = [](const Tensor& input, const Layers& held) { return feed_forward(input, held); };
    if (auto later = fusion::defer("feed_forward", again, x, Layers(layers.begin(), layers.end())))
      return *std::move(later);
  }
  return FusedOp{decompose_feed_forward, fused_feed_forward, feed_forward_fits}(x, layers);
}

}  // namespace ramet
