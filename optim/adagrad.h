#pragma once

#include <ramet/optim/optimizer.h>

namespace ramet::optim {

struct AdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
};

class Adagrad final : public OptimizerWith<AdagradOptions> {
 public:
  explicit Adagrad(const NamedTensors& parameters, const AdagradOptions& options = {});

 private:
  detail::StateLayout state_layout(size_t group) const override;
  void update(size_t group, double lr, const detail::UpdateBatch& batch) const override;
};

}  // namespace ramet::optim
