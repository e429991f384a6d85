#pragma once

#include <ramet/core/ops/layers.h>
#include <ramet/nn/module.h>

namespace ramet::nn {

/// The settings of a pooling layer with a sliding window.
template <class Options>
class WindowPool : public Module {
 public:
  explicit WindowPool(const Dims& kernel_size, const Options& options = {})
      : kernel_size_(kernel_size), options_(options) {}

  std::string extra_repr() const override;

  const Dims& kernel_size() const { return kernel_size_; }
  const Options& options() const { return options_; }

 private:
  Dims kernel_size_;
  Options options_;
};
extern template class WindowPool<MaxPoolOptions>;
extern template class WindowPool<AvgPoolOptions>;

/// The settings of a pooling layer that chooses its windows to give a fixed output size.
class AdaptivePool : public Module {
 public:
  explicit AdaptivePool(const Dims& output_size) : output_size_(output_size) {}

  std::string extra_repr() const override;

  const Dims& output_size() const { return output_size_; }

 private:
  Dims output_size_;
};

struct MaxPool1d : Cloneable<MaxPool1d, WindowPool<MaxPoolOptions>> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& input) const { return max_pool1d(input, kernel_size(), options()); }
};

struct MaxPool2d : Cloneable<MaxPool2d, WindowPool<MaxPoolOptions>> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& input) const { return max_pool2d(input, kernel_size(), options()); }
};

struct MaxPool3d : Cloneable<MaxPool3d, WindowPool<MaxPoolOptions>> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& input) const { return max_pool3d(input, kernel_size(), options()); }
};

struct AvgPool1d : Cloneable<AvgPool1d, WindowPool<AvgPoolOptions>> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& input) const { return avg_pool1d(input, kernel_size(), options()); }
};

struct AvgPool2d : Cloneable<AvgPool2d, WindowPool<AvgPoolOptions>> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& input) const { return avg_pool2d(input, kernel_size(), options()); }
};

struct AvgPool3d : Cloneable<AvgPool3d, WindowPool<AvgPoolOptions>> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& input) const { return avg_pool3d(input, kernel_size(), options()); }
};

struct AdaptiveMaxPool1d : Cloneable<AdaptiveMaxPool1d, AdaptivePool> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& input) const { return adaptive_max_pool1d(input, output_size()); }
};

struct AdaptiveMaxPool2d : Cloneable<AdaptiveMaxPool2d, AdaptivePool> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& input) const { return adaptive_max_pool2d(input, output_size()); }
};

struct AdaptiveMaxPool3d : Cloneable<AdaptiveMaxPool3d, AdaptivePool> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& input) const { return adaptive_max_pool3d(input, output_size()); }
};

struct AdaptiveAvgPool1d : Cloneable<AdaptiveAvgPool1d, AdaptivePool> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& input) const { return adaptive_avg_pool1d(input, output_size()); }
};

struct AdaptiveAvgPool2d : Cloneable<AdaptiveAvgPool2d, AdaptivePool> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& input) const { return adaptive_avg_pool2d(input, output_size()); }
};

struct AdaptiveAvgPool3d : Cloneable<AdaptiveAvgPool3d, AdaptivePool> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& input) const { return adaptive_avg_pool3d(input, output_size()); }
};

}  // namespace ramet::nn
