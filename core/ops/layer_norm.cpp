#include <ramet/core/kernels/layer_norm.h>
#include <ramet/core/ops/normalization.h>

namespace ramet {
namespace {

using kernels::Normalizer;

Tensor normalize_rows(Op& op, const Tensor& x, const Dims& normalized_shape, const Tensor& weight,
                      const Tensor& bias, double eps, bool centered) {
  op.check_floating(x);
  const size_t leading = x.sizes().size() - std::min(x.sizes().size(), normalized_shape.size());
  op.check(!normalized_shape.empty() && x.sizes().slice(leading) == normalized_shape,
           "the input {} does not end in the normalized shape {}", x.sizes(), normalized_shape);
  check_sizes(op, x, weight, "the weight", normalized_shape);
  check_sizes(op, x, bias, "the bias", normalized_shape);

  const Tensor rows = x.detach().contiguous();
  Normalizer normalizer = affine_part(x, weight, bias, normalized_shape);
  normalizer.centered = centered;
  normalizer.mean = empty(x.sizes().slice(0, leading), normalizer.weight.options());
  normalizer.inverse_std = empty_like(normalizer.mean);
  Tensor y = empty(x.sizes(), x.options());
  kernels::layer_norm(y, rows, normalizer, eps);

  if (needs_grad(x, weight, bias)) {
    op.record(y, {x, weight, bias},
              [input = op.save(rows), saved = SavedNormalizer(op, normalizer)](const Tensor& grad,
                                                                               const Node& node) {
                const Normalizer used = saved.get();
                const Tensor g = grad.contiguous();
                Gradients grads(3);
                if (node.needs(0)) {
                  grads[0] = empty(g.sizes(), g.options());
                  kernels::layer_norm_input_gradient(grads[0], g, input.get(), used);
                }
                if (node.needs(1) || node.needs(2)) {
                  grads[1] = empty_like(used.weight);
                  grads[2] = empty_like(used.weight);
                  kernels::layer_norm_parameter_gradients(grads[1], grads[2], g, input.get(), used);
                }
                return grads;
              });
  }
  return op.done(std::move(y));
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Dims& normalized_shape, const Tensor& weight, const Tensor& bias,
                  double eps) {
  Op op("layer_norm", {x, weight, bias}, {{"normalized_shape", normalized_shape}, {"eps", Scalar(eps)}});
  return normalize_rows(op, x, normalized_shape, weight, bias, eps, /*centered=*/true);
}

Tensor rms_norm(const Tensor& x, const Dims& normalized_shape, const Tensor& weight,
                std::optional<double> eps) {
  const double used_eps = eps.value_or(x.dtype() == kFloat64 ? std::numeric_limits<double>::epsilon()
                                                             : std::numeric_limits<float>::epsilon());
  Op op("rms_norm", {x, weight}, {{"normalized_shape", normalized_shape}, {"eps", Scalar(used_eps)}});
  return normalize_rows(op, x, normalized_shape, weight, {}, used_eps, /*centered=*/false);
}

Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight, const Tensor& bias, double eps) {
  const Op op("group_norm", {x, weight, bias}, {{"num_groups", Scalar(num_groups)}, {"eps", Scalar(eps)}});
  op.check_floating(x);
  op.check(x.dim() >= 2, "the input must be [N, C, ...], but has sizes {}", x.sizes());
  op.check(num_groups > 0 && x.size(1) % num_groups == 0,
           "{} groups do not divide the {} channels of the input {}", num_groups, x.size(1), x.sizes());
  check_sizes(op, x, weight, "the weight", x.size(1));
  check_sizes(op, x, bias, "the bias", x.size(1));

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
