#pragma once

#include <ramet/core/tensor.h>

namespace ramet {

/// `sum + linear(x, weight)`. The product adds to the memory of `sum`, unless something else can see that.
Tensor add_linear(Tensor sum, const Tensor& x, const Tensor& weight);

}  // namespace ramet
