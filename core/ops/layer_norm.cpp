#include <ramet/core/autograd/second_order.h>
#include <ramet/core/fused_op.h>
#include <ramet/core/fusion/defer.h>
#include <ramet/core/kernels/layer_norm.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/precision.h>
#include <ramet/core/ops/transformer.h>

namespace ramet {
namespace {

struct NormSettings {
  const Dims& shape;
  const Tensor& weight;
  const Tensor& bias;
  double eps;
  bool centered;
};

void check_affine_sizes(const Op& op, const Tensor& x, const Tensor& vector, std::string_view role,
                        const Dims& sizes) {
  if (!vector.defined()) return;
  op.check_floating(vector, role);
  op.check(vector.sizes() == sizes, "{} has sizes {}, but the input {} needs {}", role, vector.sizes(),
           x.sizes(), sizes);
}

double rms_eps(const Tensor& x, std::optional<double> eps) {
  return eps.value_or(x.dtype() == kFloat64 ? std::numeric_limits<double>::epsilon()
                                            : std::numeric_limits<float>::epsilon());
}

/// Takes the gradients of the normalised rows and of the sum, and gives those of `x`, the branch, the weight
/// and the bias.
struct NormBackward {
  Saved sum;
  Saved statistics;
  Saved weight;
  bool centered;
  double eps;

  Gradients operator()(Gradients& grads, const Node& node) const {
    if (!grads[0].defined()) return {grads[1], grads[1]};
    if (is_grad_enabled()) return recorded(widened(grads[0]), grads[1], node);
    const Tensor grad_y = grads[0].contiguous();
    Tensor grad_sum = std::move(grads[1]);
    if (grad_sum.defined()) grad_sum = grad_sum.contiguous();
    const Tensor& rows = sum.get();
    const kernels::RowNorm norm{statistics.get(), weight.get(), centered};

    kernels::RowNormGradients results;
    results.x = grad_sum.defined() && autograd::is_sole_owner(grad_sum) ? grad_sum : empty_like(rows);
    if (node.needs(1) && grad_y.dtype() != rows.dtype()) results.branch = empty_like(grad_y);
    if (node.needs(2) || node.needs(3)) {
      const auto make = rows.numel() > 0 ? empty_like : zeros_like;
      results.weight = make(norm.weight, {});
      results.bias = make(norm.weight, {});
    }
    if (rows.numel() > 0) kernels::layer_norm_backward(grad_y, grad_sum, rows, norm, results);
    return {results.x, results.branch.defined() ? results.branch : results.x, results.weight, results.bias};
  }

  /// The same in differentiable ops.
  Gradients recorded(const Tensor& grad_y, const Tensor& grad_sum, const Node& node) const {
    const Tensor rows = widened(autograd::with_history(sum.get(), {node.edges()[0], node.edges()[1]}));
    const Tensor scale = node.input(2, weight.get());
    Dims last;
    for (int64_t dim = -scale.dim(); dim < 0; ++dim) last.push_back(dim);
    const auto row_mean = [&](const Tensor& values) { return mean(values, last, /*keepdim=*/true); };
    const Tensor deviations = centered ? rows - row_mean(rows) : rows;
    const Tensor inverse_std = rsqrt(row_mean(square(deviations)) + eps);
    const Tensor normalized = deviations * inverse_std;

    Tensor grad_x;
    if (node.needs(0) || node.needs(1)) {
      const Tensor scaled = grad_y * scale;
      grad_x =
          ((centered ? scaled - row_mean(scaled) : scaled) - normalized * row_mean(scaled * normalized)) *
          inverse_std;
      if (grad_sum.defined()) grad_x = grad_x + grad_sum;
    }
    return {grad_x, grad_x, node.needs(2) ? grad_y * normalized : Tensor(), grad_y};
  }
};

/// `branch` is undefined, or has the sizes of `x` and the `dtype` of the normalised rows. Without one, the
/// sum is a view of `x`, so that its gradient still joins the norm's in the same pass.
NormalizedSum normalize_rows(Op& op, const Tensor& x, const Tensor& branch, const NormSettings& settings,
                             DType dtype) {
  const auto& [shape, weight, bias, eps, centered] = settings;
  op.check_floating(x);
  const size_t leading = x.sizes().size() - std::min(x.sizes().size(), shape.size());
  op.check(!shape.empty() && x.sizes().slice(leading) == shape,
           "the input {} does not end in the normalized shape {}", x.sizes(), shape);
  check_affine_sizes(op, x, weight, "the weight", shape);
  check_affine_sizes(op, x, bias, "the bias", shape);

  const TensorOptions real(kernels::compute_dtype(x.dtype()), x.device());
  const kernels::RowNorm norm{empty({x.sizes().slice(0, leading).product(), 2}, real),
                              weight.defined() ? as_kernel_vector(weight, x.dtype()) : ones(shape, real),
                              centered};
  const Tensor rows = x.detach().contiguous();
  const bool adds = branch.defined();
  NormalizedSum out{adds ? empty(x.sizes(), x.options()) : rows.view(x.sizes()),
                    empty(x.sizes(), {dtype, x.device()})};
  if (x.numel() > 0) {
    kernels::layer_norm(out.normalized, adds ? out.sum : Tensor(), rows,
                        adds ? branch.detach().contiguous() : branch, as_kernel_vector(bias, x.dtype()), norm,
                        eps);
  }

  if (needs_grad(x, branch, weight, bias)) {
    using autograd::edge_of;
    NormBackward backward{op.save(out.sum), op.save(norm.statistics), op.save(norm.weight), centered, eps};
    const auto node =
        op.make_node({edge_of(x), edge_of(branch), edge_of(weight), edge_of(bias)}, 2, std::move(backward));
    node->set_differentiable();
    autograd::set_history(out.normalized, node, 0);
    if (needs_grad(x, branch)) autograd::set_history(out.sum, node, 1);
  }
  return out;
}

NormalizedSum add_and_normalize(const Tensor& x, const Tensor& branch, const NormSettings& settings) {
  const DType dtype = is_autocast_enabled() && x.dtype() == kFloat32 ? kBFloat16 : x.dtype();
  if (branch.defined() && (branch.sizes() != x.sizes() || branch.dtype() != dtype))
    return add_and_normalize(x + branch, {}, settings);
  Op op(settings.centered ? "add_layer_norm" : "add_rms_norm", {x, branch, settings.weight, settings.bias});
  return normalize_rows(op, x, branch, settings, dtype);
}

NormalizedSum decompose_sum_and_norm(const Tensor& x, const Tensor& branch, const NormSettings& settings) {
  const auto& [shape, weight, bias, eps, centered] = settings;
  const Tensor sum = branch.defined() ? x + branch : x;
  return {sum, centered ? layer_norm(sum, shape, weight, bias, eps) : rms_norm(sum, shape, weight, eps)};
}

constexpr FusedOp kAddAndNormalize{decompose_sum_and_norm, add_and_normalize};

}  // namespace

Tensor layer_norm(const Tensor& x, const Dims& normalized_shape, const Tensor& weight, const Tensor& bias,
                  double eps) {
  if (auto later = fusion::defer("layer_norm", layer_norm, x, normalized_shape, weight, bias, eps))
    return *std::move(later);
  Op op("layer_norm", {x, weight, bias}, {{"normalized_shape", normalized_shape}, {"eps", Scalar(eps)}});
  return op.done(
      normalize_rows(op, x, {}, {normalized_shape, weight, bias, eps, /*centered=*/true}, x.dtype())
          .normalized);
}

Tensor rms_norm(const Tensor& x, const Dims& normalized_shape, const Tensor& weight,
                std::optional<double> eps) {
  if (auto later = fusion::defer("rms_norm", rms_norm, x, normalized_shape, weight, eps))
    return *std::move(later);
  const double used_eps = rms_eps(x, eps);
  Op op("rms_norm", {x, weight}, {{"normalized_shape", normalized_shape}, {"eps", Scalar(used_eps)}});
  return op.done(
      normalize_rows(op, x, {}, {normalized_shape, weight, {}, used_eps, /*centered=*/false}, x.dtype())
          .normalized);
}

NormalizedSum add_layer_norm(const Tensor& x, const Tensor& branch, const Dims& normalized_shape,
                             const Tensor& weight, const Tensor& bias, double eps) {
  return kAddAndNormalize(x, branch, {normalized_shape, weight, bias, eps, /*centered=*/true});
}

NormalizedSum add_rms_norm(const Tensor& x, const Tensor& branch, const Dims& normalized_shape,
                           const Tensor& weight, std::optional<double> eps) {
  return kAddAndNormalize(x, branch, {normalized_shape, weight, {}, rms_eps(x, eps), /*centered=*/false});
}

Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight, const Tensor& bias, double eps) {
  const Op op("group_norm", {x, weight, bias}, {{"num_groups", Scalar(num_groups)}, {"eps", Scalar(eps)}});
  op.check_floating(x);
  op.check(x.dim() >= 2, "the input must be [N, C, ...], but has sizes {}", x.sizes());
  op.check(num_groups > 0 && x.size(1) % num_groups == 0,
           "{} groups do not divide the {} channels of the input {}", num_groups, x.size(1), x.sizes());
  check_affine_sizes(op, x, weight, "the weight", x.size(1));
  check_affine_sizes(op, x, bias, "the bias", x.size(1));

  const int64_t group_size = x.sizes().slice(1).product() / num_groups;
  Tensor y =
      layer_norm(x.reshape({x.size(0), num_groups, group_size}), group_size, {}, {}, eps).view(x.sizes());
  Dims per_channel = Dims::filled(x.dim() - 1, 1);
  per_channel[0] = x.size(1);
  if (weight.defined()) y = y * weight.reshape(per_channel);
  if (bias.defined()) y = y + bias.reshape(per_channel);
  return op.done(y.to(x.dtype()));
}

}  // namespace ramet
