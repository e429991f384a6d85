#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/nn/detail/affine.h>
#include <ramet/nn/detail/deferred_weights.h>
#include <ramet/nn/detail/exactly.h>
#include <ramet/nn/detail/lora_factors.h>
#include <ramet/nn/detail/print.h>
#include <ramet/nn/linear.h>

namespace ramet::nn {

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options)
    : transposed_(options.transposed) {
  RAMET_CHECK(in_features >= 0 && out_features >= 0,
              "Linear: in_features and out_features must not be negative, got {} and {}", in_features,
              out_features);
  weight = empty({out_features, in_features}, DeferredWeights::device_of_next());
  if (options.bias) bias = empty({out_features});
  initialize_affine(weight, bias);
  // The memory order stays that in which `linear` computes the gradient.
  if (transposed_) weight = weight.detach().t().clone();
  DeferredWeights::note(weight);
}

Tensor Linear::forward(const Tensor& input) const {
  Tensor output = linear(input, transposed_ ? weight.t() : Tensor(weight), bias);
  const auto* lora = exactly<LoRA>(adapter.get());
  if (lora == nullptr) return adapter ? output + adapter(input) : output;
  return add_adapter(std::move(output), *lora, input);
}

void Linear::fields(Visitor& v) {
  v("weight", weight);
  v("bias", bias);
  v("adapter", adapter);
}

std::string Linear::extra_repr() const {
  return fmt::format("in_features={}, out_features={}, bias={}{}", in_features(), out_features(),
                     repr(bias.defined()), transposed_ ? ", transposed=True" : "");
}

}  // namespace ramet::nn
