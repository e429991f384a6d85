#pragma once

// For ops that end in max pooling.

#include <ramet/core/kernels/pooling.h>
#include <ramet/core/ops/layers.h>

namespace ramet {

/// The windows of `max_pool2d` on a batch of images, or its error.
kernels::PoolGeometry max_pool2d_geometry(const Tensor& images, const Dims& kernel_size,
                                          const MaxPoolOptions& options);

Tensor empty_pooled(const Tensor& images, const kernels::PoolGeometry& geometry);
Tensor empty_winners(const Tensor& pooled, const kernels::PoolGeometry& geometry);

/// The gradient of the pooled images, of these `sizes`. Without `winners` the pooling averaged. It is
/// differentiable to any order.
Tensor unpool(std::string_view op, const Tensor& grad, const Dims& sizes, const Tensor& winners,
              const kernels::PoolGeometry& geometry);

}  // namespace ramet
