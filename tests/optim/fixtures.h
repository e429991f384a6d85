#pragma once

#include <ramet/core/threads.h>
#include <ramet/optim/optim.h>

#include "nn/models.h"

namespace ramet::optim {

using nn::names_of;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

inline Tensor leaf(const Tensor& value) { return value.clone().set_requires_grad(); }

inline Tensor leaf_with_gradient(const Tensor& gradient) {
  Tensor parameter = zeros(gradient.sizes(), {gradient.dtype(), gradient.device()}).set_requires_grad();
  parameter.set_grad(gradient);
  return parameter;
}

/// A gradient for a [rows, columns] table, with `values` at the rows `ids`.
inline Tensor sparse_rows(const Tensor& ids, const Tensor& values, int64_t rows) {
  return sparse_coo_tensor(ids.unsqueeze(0), values, {rows, values.size(1)});
}

inline void train_step(const nn::Mixed& model, Optimizer& optimizer) {
  const Tensor ids = nn::some_ids(model.gain.device());
  optimizer.zero_grad();
  cross_entropy(model.forward(ids), ids).backward();
  optimizer.step();
}

/// A device of its own, so that other tests keep their threads.
inline Device device_with_threads(int threads) {
  const Device device(kCPU, 20 + threads);
  set_num_threads(device, threads);
  return device;
}

}  // namespace ramet::optim
