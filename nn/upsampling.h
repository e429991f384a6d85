#pragma once

// Layers that enlarge sequences and images.

#include <ramet/core/ops/indexing.h>
#include <ramet/core/ops/layers.h>
#include <ramet/nn/module.h>

namespace ramet::nn {

/// Resizes the dimensions after [N, C]: `Upsample({.scale_factor = {2}})`.
class Upsample : public Cloneable<Upsample> {
 public:
  explicit Upsample(InterpolateOptions options) : options_(std::move(options)) {}

  Tensor forward(const Tensor& input) const { return interpolate(input, options_); }
  std::string extra_repr() const override;

  const InterpolateOptions& options() const { return options_; }

 private:
  InterpolateOptions options_;
};

/// From [..., C * factor * factor, H, W] to [..., C, H * factor, W * factor].
class PixelShuffle : public Cloneable<PixelShuffle> {
 public:
  explicit PixelShuffle(int64_t upscale_factor) : factor_(upscale_factor) {}

  Tensor forward(const Tensor& input) const { return pixel_shuffle(input, factor_); }
  std::string extra_repr() const override { return "upscale_factor=" + std::to_string(factor_); }

 private:
  int64_t factor_;
};

/// The reverse.
class PixelUnshuffle : public Cloneable<PixelUnshuffle> {
 public:
  explicit PixelUnshuffle(int64_t downscale_factor) : factor_(downscale_factor) {}

  Tensor forward(const Tensor& input) const { return pixel_unshuffle(input, factor_); }
  std::string extra_repr() const override { return "downscale_factor=" + std::to_string(factor_); }

 private:
  int64_t factor_;
};

struct ConvTransposeOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims output_padding = 0;
  Dims dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

/// What `ConvTranspose1d` and `ConvTranspose2d` share.
class ConvTransposeNd : public Module {
 public:
  Tensor forward(const Tensor& input) const;
  void fields(Visitor& v) override;
  std::string extra_repr() const override;

  /// With one entry for each spatial dimension.
  const ConvTransposeOptions& options() const { return options_; }

  Parameter weight;  ///< [in_channels, out_channels / groups, kernel sizes...], stored channels-last.
  Parameter bias;

 protected:
  ConvTransposeNd(size_t spatial_dims, int64_t in_channels, int64_t out_channels, const Dims& kernel_size,
                  const ConvTransposeOptions& options);

 private:
  ConvTransposeOptions options_;
};

/// Over [N, C, L].
class ConvTranspose1d : public Cloneable<ConvTranspose1d, ConvTransposeNd> {
 public:
  ConvTranspose1d(int64_t in_channels, int64_t out_channels, const Dims& kernel_size,
                  const ConvTransposeOptions& options = {})
      : Cloneable(1, in_channels, out_channels, kernel_size, options) {}
};

/// Over [N, C, H, W].
class ConvTranspose2d : public Cloneable<ConvTranspose2d, ConvTransposeNd> {
 public:
  ConvTranspose2d(int64_t in_channels, int64_t out_channels, const Dims& kernel_size,
                  const ConvTransposeOptions& options = {})
      : Cloneable(2, in_channels, out_channels, kernel_size, options) {}
};

}  // namespace ramet::nn
