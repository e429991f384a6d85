#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/nn/detail/batch_norm_run.h>
#include <ramet/nn/detail/print.h>
#include <ramet/nn/normalization.h>

#include <algorithm>

namespace ramet::nn {
namespace {

void check_row_options(std::string_view layer, const Dims& normalized_shape, double eps) {
  RAMET_CHECK(!normalized_shape.empty() && std::ranges::min(normalized_shape) > 0,
              "{}: normalized_shape needs one or more positive sizes, got {}", layer, normalized_shape);
  RAMET_CHECK(eps >= 0, "{}: eps must not be negative, got {}", layer, eps);
}

}  // namespace

BatchNorm::BatchNorm(int64_t num_features, const BatchNormOptions& options)
    : num_features_(num_features), options_(options) {
  RAMET_CHECK(num_features > 0, "BatchNorm: num_features must be positive, got {}", num_features);
  RAMET_CHECK(options.eps >= 0, "BatchNorm: eps must not be negative, got {}", options.eps);
  RAMET_CHECK(options.momentum >= 0 && options.momentum <= 1, "BatchNorm: momentum must be in [0, 1], got {}",
              options.momentum);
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

Tensor BatchNorm::forward(const Tensor& input) const { return run_batch_norm(*this, input, {}); }

void BatchNorm::fields(Visitor& v) {
  v("weight", weight);
  v("bias", bias);
  v("running_mean", running_mean);
  v("running_var", running_var);
  v("num_batches_tracked", num_batches_tracked);
}

std::string BatchNorm::extra_repr() const {
  return fmt::format("{}, eps={}, momentum={}, affine={}, track_running_stats={}", num_features_,
                     options_.eps, options_.momentum, repr(options_.affine),
                     repr(options_.track_running_stats));
}

LayerNorm::LayerNorm(const Dims& normalized_shape, const LayerNormOptions& options)
    : normalized_shape_(normalized_shape), options_(options) {
  check_row_options("LayerNorm", normalized_shape, options.eps);
  if (options.elementwise_affine) {
    weight = ones(normalized_shape);
    if (options.bias) bias = zeros(normalized_shape);
  }
}

Tensor LayerNorm::forward(const Tensor& input) const {
  return layer_norm(input, normalized_shape_, weight, bias, options_.eps);
}

void LayerNorm::fields(Visitor& v) {
  v("weight", weight);
  v("bias", bias);
}

std::string LayerNorm::extra_repr() const {
  return fmt::format("{}, eps={}, elementwise_affine={}", repr_tuple(normalized_shape_), options_.eps,
                     repr(options_.elementwise_affine));
}

RMSNorm::RMSNorm(const Dims& normalized_shape, const RMSNormOptions& options)
    : normalized_shape_(normalized_shape), options_(options) {
  check_row_options("RMSNorm", normalized_shape, options.eps.value_or(0));
  if (options.elementwise_affine) weight = ones(normalized_shape);
}

Tensor RMSNorm::forward(const Tensor& input) const {
  return rms_norm(input, normalized_shape_, weight, options_.eps);
}

void RMSNorm::fields(Visitor& v) { v("weight", weight); }

std::string RMSNorm::extra_repr() const {
  return fmt::format("{}, eps={}, elementwise_affine={}", repr_tuple(normalized_shape_),
                     options_.eps ? fmt::to_string(*options_.eps) : "None",
                     repr(options_.elementwise_affine));
}

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options)
    : num_groups_(num_groups), num_channels_(num_channels), options_(options) {
  RAMET_CHECK(num_groups > 0 && num_channels > 0 && num_channels % num_groups == 0,
              "GroupNorm: num_channels ({}) must be a positive multiple of num_groups ({})", num_channels,
              num_groups);
  RAMET_CHECK(options.eps >= 0, "GroupNorm: eps must not be negative, got {}", options.eps);
  if (options.affine) {
    weight = ones({num_channels});
    bias = zeros({num_channels});
  }
}

Tensor GroupNorm::forward(const Tensor& input) const {
  RAMET_CHECK(input.dim() >= 2 && input.size(1) == num_channels_,
              "GroupNorm: expected an input of [N, {}, ...], got {}", num_channels_, input.sizes());
  return group_norm(input, num_groups_, weight, bias, options_.eps);
}

void GroupNorm::fields(Visitor& v) {
  v("weight", weight);
  v("bias", bias);
}

std::string GroupNorm::extra_repr() const {
  return fmt::format("{}, {}, eps={}, affine={}", num_groups_, num_channels_, options_.eps,
                     repr(options_.affine));
}

}  // namespace ramet::nn
