#include <distributed/devices.h>
#include <ramet/nn/linear.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/loop/trainer.h>
#include <ramet/train/run/run_folder.h>
#include <support/assertions.h>
#include <support/temp_folder.h>

#include <cmath>

namespace ramet::train {
namespace {

/// 16 validation samples, and a batch of 8.
Json config_with(const std::string& layers, const std::vector<std::string>& assignments = {}) {
  const std::string text = R"({
    "model": {"type": "sequential", "layers": [)" +
                           layers + R"(]},
    "data": {"type": "synthetic", "shape": [2], "classes": 2, "validation": 0.25},
    "optimizer": {"type": "sgd", "lr": 0.1},
    "train": {"batch_size": 8, "steps": 6, "precision": "fp64"}})";
  return resolve_config(Json::parse(text, {.file = "net.json"}), assignments);
}

constexpr const char* kLinear = R"({"type": "linear", "out_features": 2, "bias": false})";
constexpr const char* kThreeDevices = "train.devices=cpu:0-2";

TEST(BatchPartition, EverySampleFallsToOneReplica) {
  for (int64_t batch = 1; batch <= 12; ++batch) {
    for (const int64_t slices : {1, 2, 5}) {
      for (const int64_t fewest : {1, 2}) {
        std::vector<int> takers(batch);
        for (int rank = 0; rank < 4; ++rank) {
          const std::vector<data::Range> shares = BatchPartition{slices, fewest, rank, 4}(batch);
          EXPECT_EQ(shares.size(), (BatchPartition{slices, fewest}(batch).size()));
          for (const data::Range share : shares) {
            EXPECT_TRUE(share.count == 0 || share.count >= std::min(fewest, batch));
            for (int64_t i = 0; i < share.count; ++i) ++takers.at(share.first + i);
          }
        }
        EXPECT_EQ(takers, std::vector(batch, 1));
      }
    }
  }
}

TEST(Team, ReplicasWeighByTheirTargets) {
  // With logits (0, z) and label 0, the loss is log(1 + e^z). One target has loss 4 and three have loss 2.
  const double z4 = std::log(std::expm1(4.0));
  const double z2 = std::log(std::expm1(2.0));
  const Tensor inputs =
      stack({zeros({9}), tensor({z4, 0.0, 0.0, z2, z2, z2, 1.0, 1.0, 1.0})}, 1).to(kFloat64);
  const data::Batch batch(inputs, tensor({0, -100, -100, 0, 0, 0, -100, -100, -100}));
  const double gradient = (z4 * (1 - std::exp(-4.0)) + 3 * z2 * (1 - std::exp(-2.0))) / 4;

  const Experiment experiment(config_with(kLinear));
  run_replicas(testing::cpus(3), [&](Communicator& group) {
    const auto model = std::make_shared<nn::Linear>(2, 2, nn::LinearOptions{.bias = false});
    model->load_state_dict({{"weight", eye(2)}});
    model->to(group.device(), kFloat64);
    Replica replica(experiment, std::make_shared<RunModules>(model), group);
    replica.train_step(batch.slice(replica.partition()(9).front()), 9, 0);
    EXPECT_NEAR(replica.meter().read().mean_loss(), 2.5, 1e-6);
    EXPECT_NEAR(model->weight[1][1].item<double>(), 1 - 0.1 * gradient, 1e-6);
  });
}

TEST(Team, DropoutMasksFollowTheSamples) {
  const Experiment experiment(config_with(R"({"type": "dropout"}, )" + std::string(kLinear)));
  const data::Batch batch(ones({8, 2}, kFloat64), zeros({8}, kInt64));
  Replica alone(experiment, kCPU);
  const auto source = alone.modules().clone();
  alone.train_step(batch, 0);
  run_replicas(testing::cpus(2), [&](Communicator& group) {
    Replica replica(experiment, nn::replicate(*source, group), group);
    replica.train_step(batch.slice(replica.partition()(8).front()), 8, 0);
    EXPECT_CLOSE(replica.model().parameters()[0], alone.model().parameters()[0], 1e-12);
  });
}

TEST(Team, EvaluationSeesEverySampleOnce) {
  const Experiment one(config_with(kLinear, {"train.batch_size=7"}));
  const Experiment three(config_with(kLinear, {"train.batch_size=7", kThreeDevices}));
  const Checkpoint checkpoint{.model = one.make_model(kCPU)->state_dict()};
  const Evaluation actual = evaluate(three, checkpoint);
  const Evaluation expected = evaluate(one, checkpoint);
  EXPECT_EQ(actual.scores.samples, one.data().validation->size());
  EXPECT_EQ(actual.confusions.counts(), expected.confusions.counts());
  EXPECT_EQ(actual.scores.find("accuracy"), expected.scores.find("accuracy"));
  EXPECT_NEAR(actual.scores.loss, expected.scores.loss, 1e-12);
}

TEST(Team, TrainsValidatesAndSavesAsOneDeviceDoes) {
  const testing::TempFolder folder;
  const std::string layers = std::string(kLinear) + R"(, {"type": "batch_norm"}, {"type": "dropout"})";
  const auto train_on = [&](const std::string& devices) {
    TrainListener listener;
    const Json config =
        config_with(layers, {devices, "output=" + (folder / devices).string(), "ema.decay=0.5",
                             "checkpoint.every_steps=1", "train.eval_every=2", "train.log_every=2"});
    return read_checkpoint(train(config, {}, listener).checkpoint);
  };
  const Checkpoint expected = train_on("train.devices=cpu");
  const Checkpoint actual = train_on(kThreeDevices);
  for (size_t i = 0; i < expected.model.size(); ++i) {
    EXPECT_CLOSE(actual.model[i].tensor, expected.model[i].tensor, 1e-10);
    EXPECT_CLOSE(actual.ema[i].tensor, expected.ema[i].tensor, 1e-10);
  }
  EXPECT_NEAR(actual.state.validation->scores.loss, expected.state.validation->scores.loss, 1e-10);
}

TEST(RunFolder, ABackgroundSaveHoldsTheValuesOfItsStart) {
  const testing::TempFolder folder;
  RunFolder run(folder.path());
  run.begin({}, std::nullopt);
  const Tensor weight = ones({100'000});
  run.start_saving({.state = {.step = 1}, .model = {{"embed", weight}, {"head", weight}}}, 1);
  weight.zero_();
  run.finish_saving();
  const NamedTensors saved = read_checkpoint(run.checkpoint_folder(1)).model;
  EXPECT_CLOSE(saved[0].tensor, ones({100'000}), 0);
  EXPECT_TRUE(saved[0].tensor.is_same(saved[1].tensor));
}

}  // namespace
}  // namespace ramet::train
