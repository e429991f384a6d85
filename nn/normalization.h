#pragma once

#include <ramet/nn/module.h>

namespace ramet::nn {

struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;
  /// Without them, eval mode too uses the batch's own statistics.
  bool track_running_stats = true;
};

/// Normalises dimension 1 over all others, at any rank: PyTorch's `BatchNorm1d` to `BatchNorm3d` in one.
class BatchNorm : public Cloneable<BatchNorm> {
 public:
  explicit BatchNorm(int64_t num_features, const BatchNormOptions& options = {});

  Tensor forward(const Tensor& input) const;
  void fields(Visitor& v) override;
  std::string extra_repr() const override;

  int64_t num_features() const { return num_features_; }
  const BatchNormOptions& options() const { return options_; }

  Parameter weight;
  Parameter bias;
  Buffer running_mean;
  Buffer running_var;
  Buffer num_batches_tracked;

 private:
  int64_t num_features_;
  BatchNormOptions options_;
};

struct InstanceNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = false;
  /// Makes eval mode use running averages of the samples' statistics.
  bool track_running_stats = false;
};

/// Normalises each channel of each sample of [N, C, ...], at any rank. The batch dimension must be there.
class InstanceNorm : public Cloneable<InstanceNorm> {
 public:
  explicit InstanceNorm(int64_t num_features, const InstanceNormOptions& options = {});

  Tensor forward(const Tensor& input) const;
  void fields(Visitor& v) override;
  std::string extra_repr() const override;

  int64_t num_features() const { return num_features_; }
  const InstanceNormOptions& options() const { return options_; }

  Parameter weight;
  Parameter bias;
  Buffer running_mean;
  Buffer running_var;
  Buffer num_batches_tracked;  ///< It stays 0, as PyTorch's does.

 private:
  int64_t num_features_;
  InstanceNormOptions options_;
};

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
};

/// Normalises over the last dimensions, whose sizes are `normalized_shape`.
class LayerNorm : public Cloneable<LayerNorm> {
 public:
  explicit LayerNorm(const Dims& normalized_shape, const LayerNormOptions& options = {});

  Tensor forward(const Tensor& input) const;
  void fields(Visitor& v) override;
  std::string extra_repr() const override;

  const Dims& normalized_shape() const { return normalized_shape_; }
  const LayerNormOptions& options() const { return options_; }

  Parameter weight;
  Parameter bias;

 private:
  Dims normalized_shape_;
  LayerNormOptions options_;
};

struct RMSNormOptions {
  std::optional<double> eps = {};  ///< By default as in `rms_norm`.
  bool elementwise_affine = true;
};

/// Divides by the root mean square over the last dimensions, whose sizes are `normalized_shape`.
class RMSNorm : public Cloneable<RMSNorm> {
 public:
  explicit RMSNorm(const Dims& normalized_shape, const RMSNormOptions& options = {});

  Tensor forward(const Tensor& input) const;
  void fields(Visitor& v) override;
  std::string extra_repr() const override;

  const Dims& normalized_shape() const { return normalized_shape_; }
  const RMSNormOptions& options() const { return options_; }

  Parameter weight;

 private:
  Dims normalized_shape_;
  RMSNormOptions options_;
};

struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
};

/// Normalises each sample of [N, C, ...] over each group of channels.
class GroupNorm : public Cloneable<GroupNorm> {
 public:
  GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options = {});

  Tensor forward(const Tensor& input) const;
  void fields(Visitor& v) override;
  std::string extra_repr() const override;

  int64_t num_groups() const { return num_groups_; }
  int64_t num_channels() const { return num_channels_; }
  const GroupNormOptions& options() const { return options_; }

  Parameter weight;
  Parameter bias;

 private:
  int64_t num_groups_;
  int64_t num_channels_;
  GroupNormOptions options_;
};

}  // namespace ramet::nn
