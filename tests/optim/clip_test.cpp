#include "optim/fixtures.h"

namespace ramet::optim {
namespace {

TEST(Clip, SpansDevicesAndDtypesAndSkipsMissingGradients) {
  const std::vector<Tensor> parameters = {leaf(ones({1})), leaf_with_gradient(tensor({3.0}, Device("cpu:1"))),
                                          leaf_with_gradient(tensor({4.0}, kBFloat16))};
  const Tensor norm = clip_grad_norm_(parameters, 2.5);
  EXPECT_CLOSE(norm, full({}, 5.0));
  EXPECT_EQ(norm.options(), TensorOptions(kFloat32, "cpu:1"));
  EXPECT_CLOSE(parameters[1].grad(), tensor({1.5}));
  EXPECT_CLOSE(parameters[2].grad(), tensor({2.0}));
  EXPECT_CLOSE(grad_norm({parameters[0]}), zeros({}));
}

TEST(Clip, AddsRepeatedSparseRowsBeforeSquaring) {
  const Tensor table =
      leaf_with_gradient(sparse_rows(tensor({1, 0, 1}), tensor({1.0, 3.0, 3.0}).view({3, 1}), 3));
  EXPECT_CLOSE(clip_grad_norm_({table}, 1), full({}, 5.0));
  EXPECT_TRUE(table.grad().is_sparse());
  EXPECT_CLOSE(table.grad(), tensor({0.6, 0.8, 0.0}).view({3, 1}));
}

TEST(Clip, ScalesABroadcastGradientOnce) {
  const Tensor parameter = leaf_with_gradient(ones({1}).expand({4}));
  EXPECT_CLOSE(clip_grad_norm_({parameter}, 1), full({}, 2.0));
  EXPECT_CLOSE(parameter.grad(), full({4}, 0.5));
}

TEST(Clip, InsideTheUpdateSpansGroupsAndDevicesAndLeavesTheGradients) {
  const Tensor first = leaf_with_gradient(tensor({3.0}));
  const Tensor second = leaf_with_gradient(tensor({4.0}, Device("cpu:1")));
  const Tensor first_before = first.detach().clone();
  const Tensor second_before = second.detach().clone();
  SGD optimizer({{"first", first}, {"second", second}}, {.lr = 1});
  optimizer.add_group("second").lr = 2;
  optimizer.set_max_grad_norm(2.5);
  optimizer.step();
  EXPECT_CLOSE(first_before - first, tensor({1.5}));
  EXPECT_CLOSE(second_before - second, tensor({4.0}));
  EXPECT_CLOSE(first.grad(), tensor({3.0}), 0);
  EXPECT_ERROR(optimizer.set_max_grad_norm(-1), "max_grad_norm", "-1");
}

TEST(Clip, NeverReadsAValue) {
  const Tensor norm = clip_grad_norm_({leaf_with_gradient(empty({4}, kMeta))}, 1);
  EXPECT_TRUE(norm.is_meta());
}

TEST(Clip, ReportsANonFiniteNorm) {
  EXPECT_TRUE(isnan(clip_grad_norm_({leaf_with_gradient(tensor({1.0, std::nan("")}))}, 1)).item<bool>());
  EXPECT_ERROR(clip_grad_norm_({}, -1), "max_norm", "-1");
}

TEST(Clip, SumsAlikeOnAnyNumberOfThreads) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    const Tensor values = randn({200003}, dtype);
    const auto norm_with = [&](int threads) {
      const Tensor there = values.to(device_with_threads(threads));
      return grad_norm(
                 {leaf_with_gradient(there.slice(0, 0, 77777)), leaf_with_gradient(there.slice(0, 77777))})
          .item<double>();
    };
    EXPECT_NEAR(norm_with(1), vector_norm(values.to(kFloat64)).item<double>(), 1e-4);
    for (const int threads : {2, 3, 7}) EXPECT_EQ(norm_with(threads), norm_with(1));
  }
}

}  // namespace
}  // namespace ramet::optim
