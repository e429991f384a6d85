#pragma once

#include <ramet/core/observer.h>

#include <functional>

namespace ramet::nn {

/// Builds a model without some of its matrices. In its scope, the `Linear` and `Embedding` layers that this
/// thread makes are numbered from 0, and those that are deferred put their weight on `meta`. Initialising
/// such a weight still uses up its random numbers, so every other tensor gets the values that it always has.
class DeferredWeights final : OpObserver {
 public:
  explicit DeferredWeights(std::function<bool(size_t)> is_deferred);

  /// By number.
  const std::vector<Tensor>& weights() const { return weights_; }

  // A layer's constructor calls these, also where there is no such scope.
  static Device device_of_next();
  static void note(const Tensor& weight);

 private:
  void after(const OpCall& call, std::span<const Tensor> outputs) override;

  std::function<bool(size_t)> is_deferred_;
  std::vector<Tensor> weights_;
  detail::ScopedValue<DeferredWeights*> current_;
  OpObserverGuard observing_{*this};
};

}  // namespace ramet::nn
