// A loop of one's own with a `ShardedOptimizer`, against one model with a plain optimizer, and against itself
// on other numbers of replicas.

#include <distributed/devices.h>
#include <distributed/mixed_model.h>
#include <ramet/nn/data_parallel.h>
#include <ramet/optim/gradient_exchange.h>
#include <ramet/optim/optim.h>
#include <support/assertions.h>

namespace ramet::optim {
namespace {

using nn::Mixed;
using testing::cpus;
using MakeOptimizer = std::function<std::unique_ptr<Optimizer>(const NamedTensors&)>;

const std::vector<MakeOptimizer>& optimizers() {
  static const std::vector<MakeOptimizer> all = {
      [](const NamedTensors& all_of) {
        return std::make_unique<AdamW>(all_of, AdamWOptions{.lr = 0.01, .weight_decay = 0.5});
      },
      [](const NamedTensors& all_of) {
        return std::make_unique<SGD>(all_of, SGDOptions{.lr = 0.01, .momentum = 0.9});
      },
      [](const NamedTensors& all_of) { return std::make_unique<Muon>(all_of, MuonOptions{.lr = 0.01}); }};
  return all;
}

/// Parts of two ids. The rare branch comes late, moves and goes.
const std::vector<std::vector<int64_t>>& batches() {
  static const std::vector<std::vector<int64_t>> all = {{1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 3, 5, 7, 2},
                                                        {7, 8, 0, 9, 7, 1, 2, 3, 4, 5},
                                                        {0, 3},
                                                        {9, 2, 9, 4, 1, 0},
                                                        {5, 6, 7, 8}};
  return all;
}

struct Trained {
  NamedTensors weights;
  NamedTensors state;
};

/// Has a table and a matrix that are large enough to be cut into slices.
struct Wide final : nn::Cloneable<Wide> {
  void fields(nn::Visitor& v) override {
    v("table", table);
    v("matrix", matrix);
  }
  Tensor forward(const Tensor& ids) { return tanh(matrix(table(ids * 7000))).square().sum(); }

  nn::Child<nn::Embedding> table{nn::Embedding(70000, 32, {.sparse = true})};
  nn::Child<nn::Linear> matrix{32, 66001};
};

/// Without `options`, one plain optimizer takes all the parts.
template <class Model>
Trained train(const Model& source, const MakeOptimizer& make, int replicas,
              const std::optional<ShardingOptions>& options, size_t steps = 5) {
  Trained trained;
  run_replicas(cpus(replicas), [&](Communicator& group) {
    const auto model = nn::replicate(source, group);
    model->eval();
    std::unique_ptr<Optimizer> optimizer;
    std::optional<ShardedOptimizer> sharded;
    for (const std::vector<int64_t>& batch : std::span(batches()).first(steps)) {
      // Each step goes on from a saved state.
      sharded.reset();
      optimizer = make(model->named_parameters());
      optimizer->set_max_grad_norm(0.5);
      if (options) sharded.emplace(*optimizer, group, *options);
      sharded ? sharded->load_state_dict(trained.state) : optimizer->load_state_dict(trained.state);

      const Tensor parts = tensor(batch, group.device()).view({-1, 2});
      const auto backward = [&](int64_t part) { model->forward(parts[part]).backward(); };
      if (sharded) {
        sharded->sum_gradients(parts.size(0), backward);
        sharded->step();
      } else {
        for (int64_t part = 0; part < parts.size(0); ++part) backward(part);
        optimizer->step();
        optimizer->zero_grad();
      }
      const NamedTensors state = sharded ? sharded->state_dict() : optimizer->state_dict();
      if (group.rank() == 0) trained.state = state;
      if (group.rank() == replicas - 1) trained.weights = model->state_dict();
      group.barrier();
    }
  });
  return trained;
}

void expect_alike(const Trained& actual, const Trained& expected, double tolerance) {
  for (const auto member : {&Trained::weights, &Trained::state}) {
    ASSERT_EQ((actual.*member).size(), (expected.*member).size());
    for (size_t i = 0; const auto& [name, values] : expected.*member) {
      SCOPED_TRACE(name);
      EXPECT_EQ((actual.*member)[i].name, name);
      EXPECT_CLOSE((actual.*member)[i++].tensor.to(kCPU), values.to(kCPU), tolerance);
    }
  }
}

TEST(ShardedOptimizer, EveryKindOfParameterTrainsAsOnOneDevice) {
  manual_seed(1);
  Mixed source;
  source.to(kFloat64);
  for (const MakeOptimizer& make : optimizers()) {
    const Trained expected = train(source, make, 1, std::nullopt);
    for (const bool fixed_order : {false, true}) {
      expect_alike(train(source, make, 3, {{.fixed_order = fixed_order, .bucket_bytes = 1}}), expected,
                   1e-10);
      expect_alike(train(source, make, 2, {{.fixed_order = fixed_order, .shard_gradients = true}}), expected,
                   1e-10);
    }
  }
}

TEST(ShardedOptimizer, AFixedOrderGivesTheSameBitsOnAnyNumberOfReplicas) {
  manual_seed(2);
  const Mixed source;
  for (const MakeOptimizer& make : optimizers()) {
    const Trained expected = train(source, make, 1, {{.fixed_order = true}});
    for (const int replicas : {2, 3, 4, 8}) {
      for (const bool shard_gradients : {false, true})
        expect_alike(train(source, make, replicas,
                           {{.fixed_order = true, .shard_gradients = shard_gradients, .bucket_bytes = 100}}),
                     expected, 0);
    }
  }
}

TEST(ShardedOptimizer, SlicesOfLargeTensorsChangeNothing) {
  manual_seed(3);
  const Wide source;
  const Trained expected = train(source, optimizers()[1], 1, {{.fixed_order = true}}, 2);
  expect_alike(expected, train(source, optimizers()[1], 1, std::nullopt, 2), 1e-5);
  expect_alike(train(source, optimizers()[1], 3, {{.fixed_order = true}}, 2), expected, 0);
}

TEST(ShardedOptimizer, ASyncedBatchNormAndAnUnusedParameterDoNotGetInEachOthersWay) {
  manual_seed(4);
  Mixed source;
  source.to(kFloat64);
  const Tensor ids = tensor({7, 8, 0, 9, 7, 1}).to(kInt64);
  const std::shared_ptr<Mixed> whole = source.clone();
  SGD plain(whole->named_parameters(), {.lr = 0.1});
  whole->forward(ids).backward();
  plain.step();
  run_replicas(cpus(3), [&](Communicator& group) {
    const auto model = nn::replicate(source, group);
    model->unused->freeze();
    SGD optimizer(model->named_parameters(), {.lr = 0.1});
    ShardedOptimizer sharded(optimizer, group, {.bucket_bytes = 1});
    const nn::SyncBatchNormGuard sync(*model, group);
    sharded.sum_gradients(
        3, [&](int64_t part) { model->forward(ids.view({3, 2})[part].to(group.device())).backward(); });
    sharded.step();
    expect_alike({model->state_dict(), {}}, {whole->state_dict(), {}}, 1e-10);
  });
}

TEST(ShardedOptimizer, MistakesAreNamed) {
  Communicator alone(kCPU);
  const nn::Linear layer(2, 2);
  SGD optimizer(layer.named_parameters(), {.lr = 0.1});
  ShardedOptimizer sharded(optimizer, alone);
  EXPECT_ERROR(optimizer.step(), "ShardedOptimizer");
  EXPECT_ERROR(ShardedOptimizer(optimizer, alone), "must be new");
  const auto backward = [&](int64_t /*part*/) { layer.weight.sum().backward(); };
  sharded.sum_gradients(1, backward);
  EXPECT_ERROR(sharded.sum_gradients(1, backward), "followed by a step");
  clip_grad_norm_(layer.parameters(), 0.1);
  EXPECT_ERROR(sharded.step(), "set_max_grad_norm");
}

TEST(OwnParts, EachFallsToOneReplicaAndNoneHasMoreThanItMust) {
  for (int64_t parts = 1; parts <= 33; ++parts) {
    for (int replicas = 1; replicas <= 9; ++replicas) {
      std::vector<int> takers(parts);
      for (int rank = 0; rank < replicas; ++rank) {
        const std::vector<int64_t> own = own_parts(parts, rank, replicas, {.fixed_order = true});
        EXPECT_LE(std::ssize(own), (parts + replicas - 1) / replicas);
        for (const int64_t part : own) ++takers.at(part);
      }
      EXPECT_EQ(takers, std::vector(parts, 1));
    }
  }
}

TEST(TreeSum, ItAddsNeighboursFirst) {
  // In float32, 1e8 + 1 is 1e8.
  const std::vector<float> terms = {1e8F, 1, -1e8F, 1, 3};
  detail::TreeSum sum;
  for (int64_t i = 0; i < std::ssize(terms); ++i) sum.add(i, i + 1, full({1}, terms[i], kFloat32));
  EXPECT_EQ(sum.take().item<float>(), ((terms[0] + terms[1]) + (terms[2] + terms[3])) + terms[4]);
}

}  // namespace
}  // namespace ramet::optim
