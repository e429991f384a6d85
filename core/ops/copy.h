#pragma once

#include <ramet/core/autograd/node.h>

namespace ramet {

/// The backward of `to()` and `copy_()`, across devices and dtypes. Its inputs are the source and, for
/// `copy_()`, the destination that was overwritten, which gets zeros.
class CopyBackward final : public autograd::Node {
 public:
  CopyBackward(const Tensor& source, const Tensor& overwritten);

  autograd::Gradients apply(autograd::Gradients& grads) override;
  bool takes_sparse() const override { return true; }

  const TensorOptions& source_options() const { return source_options_; }

 private:
  TensorOptions source_options_;
};

/// `input`, or a copy of it if writing to `out` element by element could change what is still to be read.
Tensor safe_to_read(const Tensor& input, const Tensor& out);

}  // namespace ramet
