#pragma once

#include <ramet/nn/module.h>

namespace ramet::nn {

/// In train mode, zeroes each element with probability `p` and divides the rest by 1 - p.
class Dropout : public Cloneable<Dropout> {
 public:
  explicit Dropout(double p = 0.5);

  Tensor forward(const Tensor& input) const;
  std::string extra_repr() const override;

  double p() const { return p_; }

 private:
  double p_;
};

/// The same for whole channels of [N, C, ...], at any rank: PyTorch's `Dropout1d` to `Dropout3d` in one.
struct Dropout2d : Cloneable<Dropout2d, Dropout> {
  explicit Dropout2d(double p = 0.5) : Cloneable(p) {}

  Tensor forward(const Tensor& input) const;
};

}  // namespace ramet::nn
