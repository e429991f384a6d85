#include <ramet/core/memory.h>

#include "optim/fixtures.h"

namespace ramet::optim {
namespace {

TEST(SparseUpdate, OneOptimizerServesASparseTableAndDenseLayers) {
  const nn::Sequential model(nn::Embedding(6, 3, {.sparse = true}), nn::Linear(3, 2));
  const auto before = model.clone();
  AdamW optimizer(model.named_parameters(), {.lr = 0.1, .weight_decay = 0.5});
  model.forward(nn::some_ids()).square().sum().backward();
  optimizer.step();

  const Tensor changed = (model.parameters()[0] != before->parameters()[0]).any(1);
  EXPECT_TRUE(equal(changed, tensor({true, true, false, true, false, true})));
  EXPECT_FALSE(nn::same_state(*model[1], *(*before)[1]));
}

TEST(SparseUpdate, NeedsNoMemoryOfTheTablesSize) {
  constexpr int64_t kRows = 100000;
  const Tensor table = leaf_with_gradient(sparse_rows(tensor({7, 99999, 7}), ones({3, 4}), kRows));
  const auto peak_of_second_step = [](Optimizer&& optimizer) {
    optimizer.step();
    reset_peak_memory_stats(kCPU);
    clip_grad_norm_(optimizer.parameters(), 1);
    optimizer.step();
    return memory_stats(kCPU).peak_allocated_bytes - memory_stats(kCPU).allocated_bytes;
  };
  EXPECT_LT(peak_of_second_step(SGD({{"table", table}})), kRows);
  EXPECT_LT(peak_of_second_step(Adagrad({{"table", table}})), kRows);
  EXPECT_LT(peak_of_second_step(SparseAdam({{"table", table}})), kRows);
}

void expect_sgd_subtracts(const Tensor& parameter, const Tensor& gradient) {
  const Tensor expected = parameter.detach() - gradient.to_dense();
  parameter.set_grad(gradient);
  SGD({{"parameter", parameter}}, {.lr = 1}).step();
  EXPECT_CLOSE(parameter, expected);
}

TEST(SparseUpdate, HandlesAnyShapeOfGradient) {
  const Tensor scattered = relu(randn({3, 4, 5}));
  for (const int64_t sparse_dim : {1, 2, 3})
    expect_sgd_subtracts(leaf(randn({3, 4, 5})), scattered.to_sparse(sparse_dim));
  expect_sgd_subtracts(leaf(randn({3, 4})), zeros({3, 4}).to_sparse(1));
  expect_sgd_subtracts(leaf(randn({4, 3}).t()), sparse_rows(tensor({2, 0}), randn({2, 4}), 3));
}

TEST(SparseUpdate, SharesRowsAmongThreads) {
  const DeviceGuard device(device_with_threads(3));
  expect_sgd_subtracts(leaf(randn({3000, 37})),
                       sparse_rows(randint(0, 3000, {2000}), randn({2000, 37}), 3000));
}

}  // namespace
}  // namespace ramet::optim
