#include <gmock/gmock.h>
#include <ramet/core/ops.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/nn/module.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/loop/trainer.h>
#include <support/assertions.h>
#include <support/temp_folder.h>

namespace ramet::train {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

struct Centre : nn::Cloneable<Centre> {
  void fields(nn::Visitor& v) override { v("total", total); }
  nn::Buffer total{zeros({2})};
};

/// Keeps a sum of its inputs, rightly or with the mistake that its option names.
class Centring final : public Task {
 public:
  explicit Centring(std::string mistake) : mistake_(std::move(mistake)) {}

  std::vector<TaskModule> make_modules(const TaskContext& context,
                                       const nn::Module& /*model*/) const override {
    const Json norm = Json::parse(R"({"type": "sequential", "layers": [{"type": "batch_norm"}]})");
    return {{.name = "centre", .module = std::make_shared<Centre>(), .is_constant = mistake_ == "constant"},
            {"norm", context.build_model(value::one_of(model_types())->resolve(norm), inputs(context.data)),
             Json::parse(R"({"type": "sgd"})")}};
  }

  TaskResult forward(const TaskParts& parts, const data::Batch& batch) const override {
    if (mistake_ == "in_forward") total(parts).add_(batch.inputs().sum({0}));
    const Tensor x = mistake_ == "reshape" ? batch.inputs().reshape({batch.size(), -1}) : batch.inputs();
    const Tensor made = parts.model(parts["norm"](x));
    const Mean mean{"size", made.sum(), weight(parts, batch)};
    return {square(made).sum(),
            {mistake_ == "output" ? x : made},
            std::vector(mistake_ == "mean_twice" ? 2 : 1, mean)};
  }

  void step(TrainingStep& step) const override {
    if (mistake_ != "rare" || step.parts().step == 2) step.update_model();
    total(step.parts()).add_(step.sum([](const TaskParts&, const data::Batch& batch) {
      return batch.inputs().sum({0});
    }));
  }

 private:
  static const Tensor& total(const TaskParts& parts) { return dynamic_cast<Centre&>(parts["centre"]).total; }

  std::string mistake_;
};

/// One epoch of 17 samples, in batches of 4.
Json config_with(const std::vector<std::string>& assignments) {
  [[maybe_unused]] static const bool registered = [] {
    task_types().add({"centring", "", {{"mistake", value::string(), "none", ""}}},
                     [](const Json& task) { return std::make_unique<Centring>(task["mistake"].string()); });
    return true;
  }();
  return resolve_config(Json::parse(R"({
    "model": {"type": "sequential", "layers": [{"type": "linear", "out_features": 3}]}, "task": {"type": "centring"},
    "data": {"type": "synthetic", "shape": [2], "classes": 2, "samples": 17},
    "train": {"batch_size": 4, "precision": "fp64", "log_every": 1}})"),
                        assignments);
}

Checkpoint trained_with(std::vector<std::string> assignments) {
  const testing::TempFolder folder;
  assignments.push_back("output=" + (folder / "run").string());
  TrainListener listener;
  return read_checkpoint(train(config_with(assignments), {}, listener).checkpoint);
}

TEST(Task, ItsSumCoversTheWholeBatchOnAnyNumberOfDevices) {
  const Experiment experiment(config_with({}));
  const std::vector<int64_t> all = arange(17).to_vector<int64_t>();
  const Tensor expected = experiment.data().train->get_batch({.indices = all}).inputs().sum({0});
  for (const char* cut : {"train.devices=cpu", "train.devices=cpu:0-2", "train.accumulation_steps=2",
                          "train.virtual_replicas=3"})
    EXPECT_CLOSE(trained_with({cut}).task.front().tensor, expected, 1e-12);
}

TEST(Task, ItsSumHasTheSameBitsOnAnyNumberOfDevicesWithVirtualReplicas) {
  const auto total_on = [](const std::string& devices) {
    return trained_with({"train.virtual_replicas=3", "train.devices=" + devices}).task.front().tensor;
  };
  EXPECT_CLOSE(total_on("cpu:0-2"), total_on("cpu"), 0);
}

TEST(Task, ItsOwnBatchNormGetsNoLoneSample) { EXPECT_EQ(Experiment(config_with({})).steps_per_epoch(), 4); }

TEST(Task, ALineOfTheLogWaitsForAnUpdateOfTheModel) {
  const Checkpoint checkpoint = trained_with({"task.mistake=rare"});
  EXPECT_EQ(checkpoint.state.train->samples, 12);
  EXPECT_GT(checkpoint.state.train->loss, 0);
}

TEST(Task, ABufferThatEachReplicaWritesIsNamed) {
  const WarningCollector warnings;
  trained_with({"task.mistake=in_forward", "train.devices=cpu:0-1"});
  EXPECT_THAT(warnings.messages(), Contains(HasSubstr("task.centre.total")));
}

TEST(Task, MistakesShowBeforeTraining) {
  const auto check = [](const std::string& mistake) {
    dry_run(Experiment(config_with({"task.mistake=" + mistake, "train.devices=cpu:0-2"})));
  };
  EXPECT_INPUT_ERROR(check("constant"), "task.centre.total", "constant");
  EXPECT_INPUT_ERROR(check("mean_twice"), "two means named \"size\"");
  EXPECT_INPUT_ERROR(check("output"), "[2]", "[3]");
  EXPECT_INPUT_ERROR(check("reshape"), "without samples");
}

}  // namespace
}  // namespace ramet::train
