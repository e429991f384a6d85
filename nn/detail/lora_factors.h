#pragma once

#include <ramet/core/compressed.h>
#include <ramet/nn/lora.h>

namespace ramet::nn {

/// What `adapter(input)` is the product of.
LowRank output_factors(const LoRA& adapter, const Tensor& input);
/// `output + adapter(input)`, added inside the last product.
Tensor add_adapter(Tensor output, const LoRA& adapter, const Tensor& input);

}  // namespace ramet::nn
