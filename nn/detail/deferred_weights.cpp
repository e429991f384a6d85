#include <ramet/core/ops/factories.h>
#include <ramet/nn/detail/deferred_weights.h>

namespace ramet::nn {
namespace {

constinit thread_local DeferredWeights* innermost = nullptr;

}  // namespace

DeferredWeights::DeferredWeights(std::function<bool(size_t)> is_deferred)
    : is_deferred_(std::move(is_deferred)), current_(innermost, this) {}

Device DeferredWeights::device_of_next() {
  return innermost != nullptr && innermost->is_deferred_(innermost->weights_.size()) ? Device(kMeta)
                                                                                     : default_device();
}

void DeferredWeights::note(const Tensor& weight) {
  if (innermost != nullptr) innermost->weights_.push_back(weight);
}

void DeferredWeights::after(const OpCall& call, std::span<const Tensor> outputs) {
  // A layer that is built on `meta` in any case, such as a tied head, never draws.
  if ((call.name == "uniform_" || call.name == "normal_") && outputs.front().is_meta() &&
      !default_device().is_meta())
    rand({1});
}

}  // namespace ramet::nn
