#pragma once

// The ops behind the layers of `nn`. Images are indexed [N, C, H, W] and sequences [N, C, L]; results are
// stored channels-last. A window option takes one number, or one for each spatial dimension.

#include <ramet/core/tensor.h>

#include <string_view>

namespace ramet {

/// PyTorch's `matmul`: vectors, matrices, and batches of matrices that broadcast.
Tensor matmul(const Tensor& a, const Tensor& b);
// These take only two matrices, two batches of matrices of one size, and two vectors.
Tensor mm(const Tensor& a, const Tensor& b);
Tensor bmm(const Tensor& a, const Tensor& b);
Tensor dot(const Tensor& a, const Tensor& b);
/// Einstein's notation, as in "bij,bjk->bik". The operands are contracted from left to right.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);
/// x @ weight.T + bias, with `weight` [out_features, in_features].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

struct ConvOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims dilation = 1;
  int64_t groups = 1;
};
/// `weight` is [out_channels, in_channels / groups, kernel sizes...].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});

struct UnfoldOptions {
  Dims dilation = 1;
  Dims padding = 0;
  Dims stride = 1;
};
/// The patches that a convolution sees of [N, C, H, W], as [N, C * kernel elements, patches].
Tensor unfold(const Tensor& x, const Dims& kernel_size, const UnfoldOptions& options = {});

struct ConvTransposeOptions {
  Dims stride = 1;
  Dims padding = 0;         ///< Cut from both sides of the output.
  Dims output_padding = 0;  ///< Added to one side; less than the stride or the dilation.
  Dims dilation = 1;
  int64_t groups = 1;
};
/// `weight` is [in_channels, out_channels / groups, kernel sizes...].
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});

/// `Linear` and `Bilinear` mean the same: linear along each spatial dimension.
enum class InterpolateMode : uint8_t { Nearest, NearestExact, Linear, Bilinear, Bicubic };

/// Give either `size` or `scale_factor`.
struct InterpolateOptions {
  Dims size = {};
  std::vector<double> scale_factor = {};
  InterpolateMode mode = InterpolateMode::Nearest;
  /// Maps the first and last elements' centres onto each other, instead of the outer edges.
  bool align_corners = false;
};
/// Resizes the dimensions after [N, C], without antialiasing.
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

struct MaxPoolOptions {
  Dims stride = {};  ///< By default the kernel's size.
  Dims padding = 0;
  Dims dilation = 1;
  bool ceil_mode = false;
};
Tensor max_pool1d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options = {});
Tensor max_pool2d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options = {});
Tensor max_pool3d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options = {});

struct AvgPoolOptions {
  Dims stride = {};  ///< By default the kernel's size.
  Dims padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
};
Tensor avg_pool1d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options = {});
Tensor avg_pool2d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options = {});
Tensor avg_pool3d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options = {});

Tensor adaptive_avg_pool1d(const Tensor& x, const Dims& output_size);
Tensor adaptive_avg_pool2d(const Tensor& x, const Dims& output_size);
Tensor adaptive_avg_pool3d(const Tensor& x, const Dims& output_size);
Tensor adaptive_max_pool1d(const Tensor& x, const Dims& output_size);
Tensor adaptive_max_pool2d(const Tensor& x, const Dims& output_size);
Tensor adaptive_max_pool3d(const Tensor& x, const Dims& output_size);

struct BatchNormOptions {
  /// Uses the batch's own statistics, and moves the running ones (if given) towards them.
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};
/// Normalises dimension 1 of `x` over all others. Each of the four [C] tensors may be undefined.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight = {}, const Tensor& bias = {}, const BatchNormOptions& options = {});

/// Normalises over the last dimensions, whose sizes are `normalized_shape`.
Tensor layer_norm(const Tensor& x, const Dims& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);

/// Divides by the root mean square over the last dimensions. `eps` defaults to the machine epsilon of
/// float32, or of float64 for such an input.
Tensor rms_norm(const Tensor& x, const Dims& normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = {});

/// Normalises each sample of [N, C, ...] over each group of channels. `weight` and `bias` are [C].
Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);

/// Normalises each channel of each sample of [N, C, ...] by its own statistics. `weight` and `bias` are [C].
Tensor instance_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {}, double eps = 1e-5);

/// Zeroes each element with probability `p` and divides the rest by 1 - p.
Tensor dropout(const Tensor& x, double p = 0.5, bool training = true);
/// The same for whole channels of [N, C, ...].
Tensor dropout2d(const Tensor& x, double p = 0.5, bool training = true);

}  // namespace ramet
