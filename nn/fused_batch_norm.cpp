#include <ramet/core/check.h>
#include <ramet/nn/activations.h>
#include <ramet/nn/detail/batch_norm_run.h>
#include <ramet/nn/detail/exactly.h>
#include <ramet/nn/fused_batch_norm.h>
#include <ramet/nn/pooling.h>

namespace ramet::nn {
namespace {

Tensor run_with_relu(const BatchNorm& layer, const Tensor& x, const Tensor& residual, const MaxPool2d* pool) {
  const detail::ModuleCall call(&layer);
  if (!has_forward_of<BatchNorm>(layer)) {
    const Tensor normalized = call_forward(layer, x);
    const Tensor y = relu(residual.defined() ? normalized + residual : normalized);
    return pool != nullptr ? pool->forward(y) : y;
  }
  AfterBatchNorm after{.residual = residual, .relu = true};
  if (pool != nullptr) after.pool = {pool->kernel_size(), pool->options()};
  return run_batch_norm(layer, x, after);
}

}  // namespace

Tensor run_batch_norm(const BatchNorm& layer, const Tensor& x, const AfterBatchNorm& after) {
  RAMET_CHECK(x.dim() >= 2 && x.size(1) == layer.num_features(),
              "BatchNorm: expected an input of [N, {}, ...], got {}", layer.num_features(), x.sizes());
  const Tensor batches = layer.is_training() ? Tensor(layer.num_batches_tracked) : Tensor();
  return fused_batch_norm(x, {layer.running_mean, layer.running_var, layer.weight, layer.bias, batches},
                          {.training = layer.is_training() || !layer.running_mean.defined(),
                           .momentum = layer.options().momentum,
                           .eps = layer.options().eps},
                          after);
}

size_t run_batch_norm_layers(std::span<const Child<Module>> modules, Tensor& x) {
  const BatchNorm* norm = modules.size() >= 2 ? exactly<BatchNorm>(modules[0].get()) : nullptr;
  if (norm == nullptr || exactly<ReLU>(modules[1].get()) == nullptr) return 0;
  const MaxPool2d* pool = modules.size() >= 3 ? exactly<MaxPool2d>(modules[2].get()) : nullptr;
  x = run_with_relu(*norm, x, {}, pool);
  return pool != nullptr ? 3 : 2;
}

Tensor batch_norm_relu(const Tensor& x, const Child<BatchNorm>& norm) {
  return run_with_relu(*norm, x, {}, nullptr);
}

Tensor batch_norm_add_relu(const Tensor& x, const Child<BatchNorm>& norm, const Tensor& residual) {
  RAMET_CHECK(residual.defined(), "batch_norm_add_relu: the residual is undefined");
  return run_with_relu(*norm, x, residual, nullptr);
}

Tensor batch_norm_relu_pool(const Tensor& x, const Child<BatchNorm>& norm, const Child<Module>& pool) {
  const auto* max_pool = exactly<MaxPool2d>(pool.get());
  const Tensor y = run_with_relu(*norm, x, {}, max_pool);
  return pool && max_pool == nullptr ? pool(y) : y;
}

}  // namespace ramet::nn
