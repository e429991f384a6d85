// What PyTorch cannot judge; tests/python/test_modules.py compares the rest with it.

#include "nn/models.h"

namespace ramet::nn {
namespace {

TEST(Linear, AddsItsAdapter) {
  Linear layer(3, 2);
  const Linear low_rank(3, 2, {.bias = false});
  layer.adapter = low_rank;
  const Tensor x = randn({4, 3});
  EXPECT_CLOSE(layer.clone()->forward(x), linear(x, layer.weight + low_rank.weight, layer.bias), 1e-5);
  EXPECT_THAT(names_of(layer.state_dict()), ElementsAre("weight", "bias", "adapter.weight"));
}

TEST(Layers, TrainTheirBiasInFloat64OnSequences) {
  Sequential model(Conv1d(2, 4, 1), Linear(3, 2));
  model.to(kFloat64);
  model.forward(ones({5, 2, 3}, kFloat64)).sum().backward();
  EXPECT_CLOSE(model.parameters()[3].grad(), full({2}, 5.0 * 4));
}

TEST(Layers, WithoutOptionalPartsCloneMoveAndLoad) {
  const Sequential source(Conv1d(2, 4, 1, {.bias = false}),
                          BatchNorm(4, {.affine = false, .track_running_stats = false}),
                          LayerNorm(3, {.elementwise_affine = false}));
  const auto copy = source.clone();
  copy->to("cpu:1");
  copy->load_state_dict(source.state_dict());
  EXPECT_THAT(names_of(copy->state_dict()), ElementsAre("0.weight"));
  const Tensor x = randn({5, 2, 3});
  EXPECT_CLOSE(copy->forward(x.to(Device("cpu:1"))), source.forward(x));
}

TEST(Layers, TheSameSeedGivesTheSameWeightsOnAnyDevice) {
  manual_seed(3);
  const Mixed first;
  manual_seed(3);
  const DeviceGuard device("cpu:1");
  const Mixed second;
  EXPECT_EQ(second.head->bias.device(), Device("cpu:1"));
  EXPECT_TRUE(same_state(first, second));
  EXPECT_FALSE(same_state(first, Mixed()));
}

TEST(Dropout, ActsInTrainModeOnly) {
  Dropout layer(0.25);
  const Tensor x = ones({10000});
  const Tensor y = layer.forward(x);
  EXPECT_NEAR((y == 0).sum().item<double>(), 2500, 200);
  EXPECT_NEAR(y.max().item<double>(), 4.0 / 3, 1e-6);
  layer.eval();
  EXPECT_TRUE(equal(layer.forward(x), x));
}

TEST(Embedding, KeepsItsPaddingRowAtZero) {
  const Embedding table(6, 2, {.padding_idx = -1, .sparse = true});
  EXPECT_CLOSE(table.weight[5], zeros({2}));
  table.forward(some_ids()).sum().backward();
  EXPECT_TRUE(table.weight.grad().is_sparse());
  EXPECT_CLOSE(table.weight.grad().to_dense().select(1, 0), tensor({1.0, 1.0, 0.0, 2.0, 0.0, 0.0}));
}

TEST(BatchNorm, ARefusedBatchLeavesTheStatisticsAlone) {
  const BatchNorm layer(3);
  EXPECT_ERROR(layer.forward(ones({2, 4})), "BatchNorm", "[N, 3, ...]", "[2, 4]");
  EXPECT_ERROR(layer.forward(ones({1, 3})), "batch_norm");
  EXPECT_TRUE(same_state(layer, BatchNorm(3)));
}

TEST(Losses, TheirWeightsFollowACloneAndSpareTheCaller) {
  const Tensor weight = tensor({1.0, 3.0});
  CrossEntropyLoss loss({.weight = weight, .reduction = Reduction::Sum});
  const Device other("cpu:1");
  EXPECT_CLOSE(loss.clone(other)->forward(zeros({1, 2}, other), tensor({1}, other)),
               full({}, 3 * std::log(2.0)));
  loss.to(other);
  EXPECT_EQ(weight.device(), Device(kCPU));
  EXPECT_EQ(BCEWithLogitsLoss({.pos_weight = weight}).clone(other)->pos_weight.device(), other);
}

TEST(Layers, BadSettingsNameTheLayerAndTheValue) {
  EXPECT_ERROR(Linear(-1, 2), "Linear", "-1");
  EXPECT_ERROR(Conv2d(4, 6, 3, {.groups = 4}), "Conv2d: groups (4)", "out_channels (6)");
  EXPECT_ERROR(Conv2d(0, 6, 3), "Conv2d", "must be positive, got 0");
  EXPECT_ERROR(Conv1d(1, 1, {3, 3}), "Conv1d: kernel_size", "[3, 3]");
  EXPECT_ERROR(Conv2d(1, 1, 3, {.stride = {1, 0}}), "stride must be at least 1", "[1, 0]");
  EXPECT_ERROR(Conv2d(1, 1, 3, {.padding = -1}), "padding must be at least 0");
  EXPECT_ERROR(Conv2d(1, 1, 3, {.stride = 2, .padding = "same"}), "\"same\" needs stride 1");
  EXPECT_ERROR(Conv2d(1, 1, 3, {.padding = "full"}), "not \"full\"");
  EXPECT_ERROR(BatchNorm(2, {.momentum = 2}), "BatchNorm: momentum", "got 2");
  EXPECT_ERROR(LayerNorm({2, 0}), "LayerNorm", "[2, 0]");
  EXPECT_ERROR(Embedding(5, 2, {.padding_idx = 5}), "padding_idx 5", "[-5, 4]");
  EXPECT_ERROR(Dropout(1.5), "Dropout", "1.5");
}

TEST(Init, WritesToAParameterOutsideAutograd) {
  const Parameter weight(empty({2, 3}));
  EXPECT_CLOSE(init::constant_(weight, 2), full({2, 3}, 2.0));
  EXPECT_CLOSE(init::eye_(weight), tensor({1.0, 0.0, 0.0, 0.0, 1.0, 0.0}).view({2, 3}));
  EXPECT_TRUE(init::kaiming_normal_(weight).is_same(weight));
  EXPECT_TRUE(weight.is_leaf() && weight.requires_grad());
  EXPECT_ERROR(init::xavier_uniform_(empty({3})), "two or more dimensions", "[3]");
}

}  // namespace
}  // namespace ramet::nn
