#pragma once

#include <ramet/core/ops/indexing.h>
#include <ramet/nn/module.h>

namespace ramet::nn {

/// One amount, one for each spatial dimension, "valid" (none) or "same" (keeps the size; needs stride 1).
struct ConvPadding {
  template <std::integral T>
  ConvPadding(T amount) : amounts(amount) {}
  ConvPadding(std::initializer_list<int64_t> values) : amounts(values) {}
  ConvPadding(const Dims& values) : amounts(values) {}
  ConvPadding(const char* name);

  Dims amounts = 0;
  bool same = false;
};

struct ConvOptions {
  Dims stride = 1;
  ConvPadding padding = 0;
  Dims dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  PadMode padding_mode = PadMode::Constant;
};

/// What `Conv1d`, `Conv2d` and `Conv3d` share.
class ConvNd : public Module {
 public:
  Tensor forward(const Tensor& input) const;
  void fields(Visitor& v) override;
  std::string extra_repr() const override;

  /// With one entry for each spatial dimension.
  const ConvOptions& options() const { return options_; }

  Parameter weight;  ///< [out_channels, in_channels / groups, kernel sizes...], stored channels-last.
  Parameter bias;

 protected:
  ConvNd(size_t spatial_dims, int64_t in_channels, int64_t out_channels, const Dims& kernel_size,
         const ConvOptions& options);

 private:
  void plan_padding(const Dims& kernel);

  ConvOptions options_;
  Dims conv_padding_;   // What the convolution pads by itself: zeros, alike on both sides.
  Dims input_padding_;  // The rest, as `pad` takes it; as a rule empty.
};

/// Over [N, C, L].
class Conv1d : public Cloneable<Conv1d, ConvNd> {
 public:
  Conv1d(int64_t in_channels, int64_t out_channels, const Dims& kernel_size, const ConvOptions& options = {})
      : Cloneable(1, in_channels, out_channels, kernel_size, options) {}
};

/// Over [N, C, H, W].
class Conv2d : public Cloneable<Conv2d, ConvNd> {
 public:
  Conv2d(int64_t in_channels, int64_t out_channels, const Dims& kernel_size, const ConvOptions& options = {})
      : Cloneable(2, in_channels, out_channels, kernel_size, options) {}
};

/// Over [N, C, D, H, W].
class Conv3d : public Cloneable<Conv3d, ConvNd> {
 public:
  Conv3d(int64_t in_channels, int64_t out_channels, const Dims& kernel_size, const ConvOptions& options = {})
      : Cloneable(3, in_channels, out_channels, kernel_size, options) {}
};

}  // namespace ramet::nn
