#include <ramet/core/autograd/checkpoint.h>
#include <ramet/core/distributed/batch_span.h>
#include <ramet/core/kernels/batch_norm.h>
#include <ramet/core/ops/normalization.h>

namespace ramet {
namespace {

using distributed::BatchSpan;
using kernels::Normalizer;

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

}  // namespace ramet
