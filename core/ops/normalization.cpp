#include <ramet/core/autograd/checkpoint.h>
#include <ramet/core/distributed/batch_span.h>
#include <ramet/core/kernels/normalization.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/precision.h>

namespace ramet {
namespace {

using distributed::BatchSpan;
using kernels::Normalizer;

void check_sizes(const Op& op, const Tensor& x, const Tensor& vector, std::string_view role,
                 const Dims& sizes) {
  if (!vector.defined()) return;
  op.check_floating(vector, role);
  op.check(vector.sizes() == sizes, "{} has sizes {}, but the input {} needs {}", role, vector.sizes(),
           x.sizes(), sizes);
}

/// The kernels always scale and shift, so an absent weight or bias becomes a neutral one.
Normalizer affine_part(const Tensor& x, const Tensor& weight, const Tensor& bias, const Dims& sizes) {
  const TensorOptions options(kernels::compute_dtype(x.dtype()), x.device());
  Normalizer normalizer;
  normalizer.weight = weight.defined() ? as_kernel_vector(weight, x.dtype()) : ones(sizes, options);
  normalizer.bias = bias.defined() ? as_kernel_vector(bias, x.dtype()) : zeros(sizes, options);
  return normalizer;
}

/// What backward reads of a `Normalizer`.
class SavedNormalizer {
 public:
  SavedNormalizer(Op& op, const Normalizer& normalizer)
      : mean_(op.save(normalizer.mean)),
        inverse_std_(op.save(normalizer.inverse_std)),
        weight_(op.save(normalizer.weight)),
        centered_(normalizer.centered) {}

  Normalizer get() const { return {mean_.get(), inverse_std_.get(), weight_.get(), {}, centered_}; }

 private:
  Saved mean_;
  Saved inverse_std_;
  Saved weight_;
  bool centered_;
};

/// Sets the statistics of `normalizer` from the batch, and moves the running ones towards them.
void use_batch_statistics(Normalizer& normalizer, const Tensor& rows, const BatchSpan& span,
                          const Tensor& running_mean, const Tensor& running_var,
                          const BatchNormOptions& options) {
  normalizer.mean = zeros_like(normalizer.weight);
  const Tensor variance = ones_like(normalizer.weight);
  if (rows.numel() > 0) kernels::column_moments(normalizer.mean, variance, rows);
  if (span.count() > 0) {
    const auto count = static_cast<double>(span.count());
    span.widen_moments(normalizer.mean, variance);
    const bool tracks = !is_recomputing();
    if (tracks && running_mean.defined()) running_mean.lerp_(normalizer.mean, options.momentum);
    if (tracks && running_var.defined())
      running_var.lerp_(variance * (count / (count - 1)), options.momentum);
  }
  normalizer.inverse_std = rsqrt(variance + options.eps);
}

}  // namespace

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, const BatchNormOptions& options) {
  Op op("batch_norm", {x, running_mean, running_var, weight, bias},
        {{"training", Scalar(options.training)},
         {"momentum", Scalar(options.momentum)},
         {"eps", Scalar(options.eps)}});
  op.check_floating(x);
  op.check(x.dim() >= 2, "the input must be [N, C, ...], but has sizes {}", x.sizes());
  const Dims channels = x.size(1);
  check_sizes(op, x, running_mean, "running_mean", channels);
  check_sizes(op, x, running_var, "running_var", channels);
  check_sizes(op, x, weight, "the weight", channels);
  check_sizes(op, x, bias, "the bias", channels);
  op.check(!needs_grad(running_mean, running_var), "the running statistics cannot have a gradient");
  const BatchSpan span(x, weight.defined() ? weight : running_mean, options.training);
  const int64_t count = span.count();
  op.check(!options.training || count != 1,
           "training needs more than one value for each channel, but the input has sizes {}", x.sizes());
  op.check(options.training || (running_mean.defined() && running_var.defined()),
           "evaluation needs running_mean and running_var");

  const Tensor rows = x.detach().contiguous(MemoryFormat::ChannelsLast);
  Normalizer normalizer = affine_part(x, weight, bias, channels);
  if (options.training) {
    use_batch_statistics(normalizer, rows, span, running_mean, running_var, options);
  } else {
    normalizer.mean = as_kernel_vector(running_mean, x.dtype()).clone();
    normalizer.inverse_std = rsqrt(as_kernel_vector(running_var, x.dtype()) + options.eps);
  }
  Tensor y = empty(x.sizes(), x.options(), MemoryFormat::ChannelsLast);
  kernels::batch_norm(y, rows, normalizer);

  if (needs_grad(x, weight, bias)) {
    const double share = options.training && count > 0 ? 1 / static_cast<double>(count) : 0;
    op.record(y, {x, weight, bias},
              [share, span, input = op.save(rows), saved = SavedNormalizer(op, normalizer)](
                  const Tensor& grad, const Node& node) {
                const Normalizer used = saved.get();
                const Tensor g = grad.contiguous(MemoryFormat::ChannelsLast);
                Gradients grads = {Tensor(), empty_like(used.weight), empty_like(used.weight)};
                kernels::batch_norm_parameter_gradients(grads[1], grads[2], g, input.get(), used);
                if (node.needs(0)) {
                  grads[0] = empty_like(input.get());
                  const auto [weight_sums, bias_sums] = span.widen_sums(grads[1], grads[2]);
                  kernels::batch_norm_input_gradient(grads[0], g, input.get(), used, weight_sums, bias_sums,
                                                     share);
                }
                return grads;
              });
  }
  return op.done(std::move(y));
}

namespace {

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
