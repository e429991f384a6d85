#include <ramet/core/autograd/checkpoint.h>
#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/nn/detail/print.h>
#include <ramet/nn/normalization.h>

namespace ramet::nn {

InstanceNorm::InstanceNorm(int64_t num_features, const InstanceNormOptions& options)
    : num_features_(num_features), options_(options) {
  RAMET_CHECK(num_features > 0, "InstanceNorm: num_features must be positive, got {}", num_features);
  RAMET_CHECK(options.eps >= 0, "InstanceNorm: eps must not be negative, got {}", options.eps);
  RAMET_CHECK(options.momentum >= 0 && options.momentum <= 1,
              "InstanceNorm: momentum must be in [0, 1], got {}", options.momentum);
  if (options.affine) {
    weight = ones({num_features});
    bias = zeros({num_features});
  }
  if (options.track_running_stats) {
    running_mean = zeros({num_features});
    running_var = ones({num_features});
    num_batches_tracked = zeros({}, kInt64);
  }
}

Tensor InstanceNorm::forward(const Tensor& input) const {
  RAMET_CHECK(input.dim() >= 3 && input.size(1) == num_features_,
              "InstanceNorm: expected an input of [N, {}, ...], got {}", num_features_, input.sizes());
  if (running_mean.defined() && !is_training())
    return batch_norm(input, running_mean, running_var, weight, bias, {.eps = options_.eps});
  Tensor output = instance_norm(input, weight, bias, options_.eps);
  if (running_mean.defined() && input.numel() > 0 && !is_recomputing()) {
    const NoGradGuard no_grad;
    const Tensor values = input.flatten(2).to(promote_types(input.dtype(), kFloat32));
    running_mean.lerp_(values.mean({0, 2}).to(running_mean.dtype()), options_.momentum);
    running_var.lerp_(var(values, 2).mean(0).to(running_var.dtype()), options_.momentum);
  }
  return output;
}

void InstanceNorm::fields(Visitor& v) {
  v("weight", weight);
  v("bias", bias);
  v("running_mean", running_mean);
  v("running_var", running_var);
  v("num_batches_tracked", num_batches_tracked);
}

std::string InstanceNorm::extra_repr() const {
  return fmt::format("{}, eps={}, momentum={}, affine={}, track_running_stats={}", num_features_,
                     options_.eps, options_.momentum, repr(options_.affine),
                     repr(options_.track_running_stats));
}

}  // namespace ramet::nn
