#pragma once

#include <ramet/optim/optimizer.h>

namespace ramet::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

/// Momentum keeps moving rows that a sparse gradient leaves out, as in PyTorch, so with it a step costs the
/// whole table.
class SGD final : public OptimizerWith<SGDOptions> {
 public:
  explicit SGD(const NamedTensors& parameters, const SGDOptions& options = {});

 private:
  detail::StateLayout state_layout(size_t group) const override;
  void update(size_t group, double lr, const detail::UpdateBatch& batch) const override;
};

}  // namespace ramet::optim
