#include <ramet/core/memory.h>
#include <ramet/nn/module.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/loop/footprint.h>
#include <ramet/train/loop/replica.h>
#include <support/assertions.h>

#include <cmath>

namespace ramet::train {
namespace {

Experiment experiment_with(const std::string& layers, const std::vector<std::string>& assignments = {}) {
  const std::string text = R"({
    "model": {"type": "sequential", "layers": [)" +
                           layers + R"(]},
    "data": {"type": "synthetic", "shape": [2], "classes": 2, "validation": 0.25},
    "optimizer": {"type": "sgd", "lr": 1},
    "train": {"batch_size": 8}})";
  return Experiment(resolve_config(Json::parse(text, {.file = "net.json"}), assignments));
}

struct Gain : nn::Cloneable<Gain> {
  explicit Gain(const Tensor& start) : gain(start) {}
  void fields(nn::Visitor& v) override { v("gain", gain); }
  Tensor forward(const Tensor& x) const { return x * gain; }

  nn::Parameter gain;
};

/// A layer of the user's own, as a config spells it.
std::string gain_layer() {
  static const std::string layer = [] {
    layer_types().add(
        {"gain", "Scales each feature.", {{"start", value::number(kAboveZero), 1, "The first scale."}}},
        [](const Json& options, ModelBuilder& builder) {
          return std::make_shared<Gain>(full({builder.input().size(-1)}, options["start"].number()));
        });
    return R"({"type": "gain"})";
  }();
  return layer;
}

TEST(Registry, AUsersTypeIsCheckedAndDocumentedLikeTheOthers) {
  EXPECT_EQ(dry_run(experiment_with(gain_layer())).parameters, 2);
  EXPECT_INPUT_ERROR(experiment_with(gain_layer(), {"model.layers.0.start=0"}), "a number > 0");
  EXPECT_NE(config_schema().dump().find("The first scale."), std::string::npos);
  EXPECT_NE(config_reference().find("The first scale."), std::string::npos);
  EXPECT_ERROR(layer_types().add({"gain", ""}, nullptr), "already a layer type \"gain\"");
}

TEST(Replica, SlicesWeighByTheirTargets) {
  // With logits (0, z) and label 0, the loss is log(1 + e^z). One target has loss 4 and three have loss 2.
  const double z4 = std::log(std::expm1(4.0));
  const double z2 = std::log(std::expm1(2.0));
  const Tensor second_logits = tensor({z4, 0.0, 0.0, z2, z2, z2});
  const data::Batch batch(stack({zeros({6}), second_logits}, 1), tensor({0, -100, -100, 0, 0, 0}));
  const double gradient = (z4 * (1 - std::exp(-4.0)) + 3 * z2 * (1 - std::exp(-2.0))) / 4;

  for (const char* slices : {"1", "2", "6"}) {
    const Experiment experiment =
        experiment_with(gain_layer(), {std::string("train.accumulation_steps=") + slices});
    Replica replica(experiment, kCPU);
    replica.train_step(batch, 0);
    EXPECT_NEAR(replica.meter().read().mean_loss(), 2.5, 1e-6);
    EXPECT_CLOSE(replica.model().parameters()[0], tensor({1.0, 1 - gradient}));
  }
}

TEST(Replica, AChildInEvalModeStaysSoThroughValidation) {
  const Experiment experiment = experiment_with(R"({"type": "batch_norm"}, {"type": "batch_norm"})");
  Replica replica(experiment, kCPU);
  nn::Module& held = *replica.model().named_children()[0].module;
  nn::Module& free = *replica.model().named_children()[1].module;
  held.eval();
  const std::unique_ptr<ValidationTally> tally = replica.evaluate();
  EXPECT_EQ(tally->finish({tally->pack()}).scores.samples, 16);
  replica.train_step(*experiment.train_loader(0).next(), 0);
  EXPECT_FALSE(held.is_training());
  EXPECT_CLOSE(held.buffers()[0], zeros({2}), 0);
  EXPECT_EQ(free.buffers()[2].item<int64_t>(), 1);
}

TEST(Replica, ASteadyStepAsksTheSystemForNoTensorMemory) {
  const Experiment experiment =
      experiment_with(R"({"type": "linear", "out_features": 2})", {"optimizer.type=adamw"});
  Replica replica(experiment, kCPU);
  const data::Batch batch(randn({8, 2}), randint(0, 2, {8}));
  for (int64_t step = 0; step < 3; ++step) replica.train_step(batch, step);
  const int64_t allocations = memory_stats(kCPU).system_allocations;
  for (int64_t step = 3; step < 10; ++step) replica.train_step(batch, step);
  EXPECT_EQ(memory_stats(kCPU).system_allocations, allocations);
}

TEST(Meter, CountsTheBatchesBeforeTheFirstBadOne) {
  Meter meter(kCPU);
  for (const double loss : {1.0, 2.0, HUGE_VAL, 3.0}) {
    meter.add_loss(full({}, loss), ones({}));
    meter.end_batch(1);
  }
  EXPECT_EQ(meter.read().finite_batches, 2);
  EXPECT_EQ(meter.read().batches, 4);
}

}  // namespace
}  // namespace ramet::train
