#pragma once

#include <ramet/optim/optimizer.h>

namespace ramet::optim {

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
};

class RMSprop final : public OptimizerWith<RMSpropOptions> {
 public:
  explicit RMSprop(const NamedTensors& parameters, const RMSpropOptions& options = {});

 private:
  detail::StateLayout state_layout(size_t group) const override;
  void update(size_t group, double lr, const detail::UpdateBatch& batch) const override;
};

}  // namespace ramet::optim
