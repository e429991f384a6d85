#pragma once

#include <ramet/core/ops/functor_op.h>

namespace ramet {

/// One of a functor's derivatives in differentiable ops. `inputs` are as its kernel takes them: the gradient,
/// and then what was saved.
Tensor derivative_in_ops(int functor, functors::Part part, std::span<const Operand> inputs,
                         const FunctorConstants& constants);

}  // namespace ramet
