#pragma once

#include <ramet/optim/optimizer.h>

#include <array>

namespace ramet::optim {

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;  ///< Added to the gradient.
  bool amsgrad = false;
};

/// For a sparse gradient it follows PyTorch's `SparseAdam`: only the moments of its rows move.
class Adam final : public OptimizerWith<AdamOptions> {
 public:
  explicit Adam(const NamedTensors& parameters, const AdamOptions& options = {});

 private:
  detail::StateLayout state_layout(size_t group) const override;
  void update(size_t group, double lr, const detail::UpdateBatch& batch) const override;
};

/// `Adam` under the name that PyTorch has for its sparse form.
using SparseAdam = Adam;

struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;  ///< Shrinks the parameter directly, by lr * weight_decay a step.
  bool amsgrad = false;
};

/// `Adam` with decoupled weight decay.
class AdamW final : public OptimizerWith<AdamWOptions> {
 public:
  explicit AdamW(const NamedTensors& parameters, const AdamWOptions& options = {});

 private:
  detail::StateLayout state_layout(size_t group) const override;
  void update(size_t group, double lr, const detail::UpdateBatch& batch) const override;
};

}  // namespace ramet::optim
