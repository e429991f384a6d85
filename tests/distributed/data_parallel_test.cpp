// Replicas are held against one model that sees the whole batch.

#include <distributed/devices.h>
#include <distributed/mixed_model.h>
#include <ramet/core/autograd/grad.h>
#include <ramet/core/memory.h>
#include <ramet/nn/data_parallel.h>
#include <ramet/nn/moving_average.h>
#include <ramet/nn/nn.h>
#include <ramet/optim/adam.h>
#include <support/assertions.h>

namespace ramet::nn {
namespace {

using testing::cpus;

void expect_same_gradients(const Module& actual, const Module& expected) {
  const NamedTensors wanted = expected.named_parameters();
  for (size_t i = 0; i < wanted.size(); ++i) {
    SCOPED_TRACE(wanted[i].name);
    const Tensor gradient = actual.parameters()[i].grad();
    ASSERT_EQ(gradient.defined(), wanted[i].tensor.grad().defined());
    if (!gradient.defined()) continue;
    EXPECT_EQ(gradient.is_sparse(), wanted[i].tensor.grad().is_sparse());
    EXPECT_CLOSE(gradient, wanted[i].tensor.grad(), 1e-10);
  }
}

class BucketSizes : public ::testing::TestWithParam<int64_t> {};
INSTANTIATE_TEST_SUITE_P(Bytes, BucketSizes, ::testing::Values(1, 1100, 1 << 20));

TEST_P(BucketSizes, EveryKindOfParameterTrainsAsOnOneDevice) {
  manual_seed(1);
  Mixed source;
  source.to(kFloat64);
  // Three replicas take two samples each, or what is left. The rare branch comes late, moves and goes.
  const std::vector<std::vector<int64_t>> batches = {
      {1, 2, 3, 4, 5, 6}, {7, 8, 0, 9, 7, 1}, {0, 3, 4}, {9, 2, 9, 4, 0}, {5, 6}};

  run_replicas(cpus(3), [&](Communicator& group) {
    const std::shared_ptr<Mixed> whole = source.clone(group.device());
    const std::shared_ptr<Mixed> replica = replicate(source, group);
    optim::AdamW whole_optimizer(whole->named_parameters(), {.lr = 0.01, .weight_decay = 0.5});
    optim::AdamW optimizer(replica->named_parameters(), {.lr = 0.01, .weight_decay = 0.5});
    GradientReducer reducer(*replica, group, {.bucket_bytes = GetParam()});
    for (const std::vector<int64_t>& batch : batches) {
      const Tensor ids = tensor(batch, group.device());
      whole->forward(ids).backward();
      const SyncBatchNormGuard sync(*replica, group);
      reducer.backward(replica->forward(ids.slice(0, 2 * group.rank(), 2 * group.rank() + 2)));
      expect_same_gradients(*replica, *whole);
      for (optim::AdamW* each : {&whole_optimizer, &optimizer}) {
        each->step();
        each->zero_grad();
      }
    }
    for (size_t i = 0; i < source.state_dict().size(); ++i) {
      const auto [name, values] = replica->state_dict()[i];
      EXPECT_CLOSE(values, whole->state_dict()[i].tensor, 1e-8) << name;
      for (const Tensor& theirs : group.all_gather(values).unbind())
        EXPECT_TRUE(theirs.equal(values)) << name;
    }
    EXPECT_CLOSE(replica->unused->weight, source.unused->weight, 0);
    EXPECT_CLOSE(replica->frozen->weight, source.frozen->weight, 0);
  });
}

/// A square float32 weight of this side is just large enough to travel in its own memory.
constexpr int64_t kLargeSide = 512;

class Sides : public ::testing::TestWithParam<int64_t> {};
INSTANTIATE_TEST_SUITE_P(GradientReducer, Sides, ::testing::Values(2, kLargeSide));

TEST_P(Sides, AGradientThatArrivesAfterItsBucketHasLeftIsStillSummed) {
  const int64_t side = GetParam();
  Linear source(side, side);
  run_replicas(cpus(2), [&](Communicator& group) {
    const std::shared_ptr<Linear> layer = replicate(source, group);
    GradientReducer reducer(*layer, group, {.bucket_bytes = 1});
    for (const bool nested : {false, true, true, false}) {
      const Tensor start = ones({}, TensorOptions(group.device()).requires_grad(true));
      const Tensor early = start * 1;
      if (nested && group.rank() == 1) {
        early.register_hook([&](const Tensor& /*gradient*/) {
          const GradModeGuard recording(true);
          (100 * (layer->weight.sum() + layer->bias.sum())).backward();
          return Tensor();
        });
      }
      reducer.backward(early + layer->weight.sum() + layer->bias.sum());
      EXPECT_CLOSE(layer->weight.grad(), full({side, side}, nested ? 102 : 2), 0);
      EXPECT_CLOSE(layer->bias.grad(), full({side}, nested ? 102 : 2), 0);
      layer->zero_grad();
    }
  });
}

TEST(GradientReducer, ALargeGradientIsSummedWhereBackwardWroteIt) {
  Linear source(kLargeSide, kLargeSide);
  run_replicas(cpus(2), [&](Communicator& group) {
    const std::shared_ptr<Linear> layer = replicate(source, group);
    const int64_t before = memory_stats(group.device()).allocated_bytes;
    GradientReducer reducer(*layer, group);
    const void* written = nullptr;
    layer->weight.register_hook([&](const Tensor& gradient) {
      written = gradient.data_ptr();
      return Tensor();
    });
    for (int step = 1; step <= 3; ++step) {
      reducer.backward(
          layer->forward(full({1, kLargeSide}, step + group.rank(), {kFloat32, group.device()})).sum());
      EXPECT_EQ(layer->weight.grad().data_ptr(), written);
      EXPECT_CLOSE(layer->weight.grad(), full({kLargeSide, kLargeSide}, 2 * step + 1), 0);
      EXPECT_CLOSE(layer->bias.grad(), full({kLargeSide}, 2), 0);
      layer->zero_grad();
      group.barrier();
      EXPECT_LT(memory_stats(group.device()).allocated_bytes - before, layer->weight.nbytes());
    }
  });
}

TEST(GradientReducer, ALargeGradientMayBeMissingSparseSharedOrLaidOutOtherwise) {
  Embedding source(kLargeSide, kLargeSide);
  run_replicas(cpus(2), [&](Communicator& group) {
    const std::shared_ptr<Embedding> table = replicate(source, group);
    const Tensor& weight = table->weight;
    GradientReducer reducer(*table, group);
    const Tensor terms = arange(weight.numel()).to(group.device(), kFloat32).view(weight.sizes());
    const Tensor nothing = zeros({}, group.device());
    const auto expect_sum = [&](const Tensor& second_loss, const Tensor& expected) {
      reducer.backward(group.rank() == 0 ? (weight * terms).sum() : second_loss);
      EXPECT_TRUE(equal(weight.grad(), expected));
      table->zero_grad();
    };
    expect_sum(nothing, terms);
    const Tensor ids = arange(kLargeSide).to(group.device());
    expect_sum(embedding(ids, weight, {.sparse = true}).sum(), terms + 1);

    const Tensor kept = terms.clone();
    if (group.rank() == 1) weight.set_grad(kept);
    expect_sum(nothing, 2 * terms);
    EXPECT_TRUE(equal(kept, terms));
    if (group.rank() == 1) weight.set_grad(terms.t().contiguous().t());
    expect_sum(nothing, 2 * terms);

    reducer.backward(nothing);
    EXPECT_FALSE(weight.grad().defined());
  });
}

TEST(GradientReducer, SixteenBitGradientsAreSummedInFloat32) {
  Linear source(1, 1, {.bias = false});
  source.to(kBFloat16);
  run_replicas(cpus(3), [&](Communicator& group) {
    const std::shared_ptr<Linear> layer = replicate(source, group);
    // In bfloat16, 256 + 1 is 256.
    GradientReducer(*layer, group).backward(layer->weight.sum() * (group.rank() == 0 ? 256 : 1));
    EXPECT_EQ(layer->weight.grad().dtype(), kBFloat16);
    EXPECT_EQ(layer->weight.grad().item<double>(), 258);
  });
}

TEST(GradientReducer, SparseOnOneReplicaAndDenseOnAnotherIsDense) {
  Embedding source(3, 1);
  run_replicas(cpus(3), [&](Communicator& group) {
    const std::shared_ptr<Embedding> table = replicate(source, group);
    const Tensor ids = tensor({group.rank()}, group.device());
    const Tensor loss = embedding(ids, table->weight, {.sparse = group.rank() == 0}).sum();
    GradientReducer(*table, group).backward(group.rank() == 2 ? loss.detach() : loss);
    EXPECT_FALSE(table->weight.grad().is_sparse());
    EXPECT_CLOSE(table->weight.grad().flatten(), tensor({1, 1, 0}), 0);
  });
}

TEST(SyncBatchNorm, InABranchThatOnlySomeReplicasTakeItIsAnError) {
  const Sequential source(BatchNorm(2), BatchNorm(2));
  const auto run_layers = [&](const std::vector<int>& layer_of_rank) {
    run_replicas(cpus(2), [&](Communicator& group) {
      const auto model = replicate(source, group);
      const SyncBatchNormGuard sync(*model, group);
      Tensor x = ones({2, 2}, group.device());
      if (const int layer = layer_of_rank[group.rank()]; layer >= 0)
        x = (*model->named_children()[layer].module)(x);
      GradientReducer(*model, group).backward(x.sum());
    });
  };
  EXPECT_ERROR(run_layers({0, -1}), "batch norm \"0\"", "branch");
  EXPECT_ERROR(run_layers({0, 1}), "batch norm \"0\"", "batch norm \"1\"");
}

TEST(SyncBatchNorm, OneSampleOnEachReplicaIsEnoughAndALargeMeanDoesNoHarm) {
  const BatchNorm source(1, {.eps = 0, .momentum = 1});
  run_replicas(cpus(2), [&](Communicator& group) {
    const std::shared_ptr<BatchNorm> norm = replicate(source, group);
    const SyncBatchNormGuard sync(*norm, group);
    const Tensor output = norm->forward(full({1, 1}, 100'000.0 + 2 * group.rank(), group.device()));
    EXPECT_NEAR(output.item<double>(), group.rank() == 0 ? -1 : 1, 1e-5);
    EXPECT_NEAR(norm->running_var.item<double>(), 2, 1e-5);
  });
}

TEST(SyncBatchNorm, AGradientPenaltyIsThatOfTheWholeBatch) {
  Sequential whole(Linear(3, 4), BatchNorm(4), Tanh(), Linear(4, 1, {.bias = false}));
  whole.to(kFloat64);
  const Tensor batch = randn({5, 3}, kFloat64);
  const auto penalty = [](Module& model, const Tensor& rows) {
    const Tensor x = rows.clone().set_requires_grad();
    return autograd::grad({model(x).sum()}, {x}, {.create_graph = true})[0].square().sum();
  };
  penalty(whole, batch).backward();
  run_replicas(cpus(2), [&](Communicator& group) {
    const auto replica = replicate(whole, group);
    const SyncBatchNormGuard sync(*replica, group);
    GradientReducer reducer(*replica, group);
    reducer.backward(penalty(*replica, batch.split(3)[group.rank()].to(group.device())));
    expect_same_gradients(*replica, whole);
  });
}

TEST(MovingAverage, AveragesFloatsAndCopiesCounts) {
  BatchNorm model(1);
  const std::shared_ptr<BatchNorm> average = model.clone();
  for (const auto& [name, tensor] : model.state_dict()) tensor.fill_(5);
  update_moving_average(*average, model, 0.75);
  EXPECT_CLOSE(average->weight, tensor({2.0}));
  EXPECT_CLOSE(average->running_mean, tensor({1.25}));
  EXPECT_EQ(average->num_batches_tracked.item<int64_t>(), 5);
  EXPECT_ERROR(update_moving_average(*average, BatchNorm(2), 0.5), "weight [1]", "[2]");
}

}  // namespace
}  // namespace ramet::nn
