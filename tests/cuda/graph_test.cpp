// CUDA graphs, by themselves and in the trainer's step.

#include <gmock/gmock.h>
#include <ramet/core/cuda.h>
#include <ramet/core/kernels/graph.h>
#include <ramet/core/memory.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/loop/footprint.h>
#include <ramet/train/loop/replica.h>

#include <thread>

#include "support/assertions.h"

namespace {

/// A layer of the user's own, which shows how often the host has run a forward.
struct Counter : ramet::nn::Cloneable<Counter> {
  ramet::Tensor forward(const ramet::Tensor& x) const {
    if (is_training() && x.is_cuda()) ++calls;
    return reads_back_here && x.is_cuda() ? x * x.detach().mean().item<double>() : x;
  }

  static inline thread_local int calls = 0;
  static inline thread_local bool reads_back_here = false;
};

/// Draws by its input. If it `selects`, it then adds up the elements that came out positive.
struct Selector : ramet::nn::Cloneable<Selector> {
  explicit Selector(bool on) : selects(on) {}

  ramet::Tensor forward(const ramet::Tensor& x) const {
    const ramet::Tensor y = x * bernoulli(sigmoid(x)) + gather(x, 1, multinomial(softmax(x, 1), 1));
    return selects ? y + sum(masked_select(y, y > 0)) / y.numel() : y;
  }

  bool selects;
};

}  // namespace

namespace ramet::train {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const Device kGpu(kCUDA, 0);

TEST(Graph, RunsOnlyWhenReplayedAndKeepsItsConstantsAndTemporaries) {
  const Tensor total = ones({3}, kGpu);
  const auto graph =
      kernels::capture_graph(kGpu, [&] { total.add_(total * tensor({1.0, 2.0, 3.0}).to(kGpu)); });
  EXPECT_CLOSE(total, ones({3}), 0);

  const std::array others = {zeros({3}, kGpu), zeros({3}, kGpu), zeros({3}, kGpu)};
  empty_cache(kGpu);
  graph->replay();
  graph->replay();
  EXPECT_CLOSE(total, tensor({4.0, 9.0, 16.0}), 0);
  for (const Tensor& other : others) EXPECT_CLOSE(other, zeros({3}), 0);
}

TEST(Graph, SortsAndMasksNewValuesOrRefusesByName) {
  const Tensor x = randn({2, 40}, kGpu);
  const auto compute = [&] {
    return cat({cumsum(x, 1), cumprod(x, 1), sort(x).values, topk(x, 3).values, roll(x, 1, 1),
                masked_scatter(x, x > 0, -x), repeat_interleave(x, 2, 1)},
               1);
  };
  const Tensor out = compute();
  const auto graph = kernels::capture_graph(kGpu, [&] { out.copy_(compute()); });
  x.normal_();
  graph->replay();
  EXPECT_TRUE(out.equal(compute()));
  EXPECT_ERROR(kernels::capture_graph(kGpu, [&] { masked_select(x, x > 0); }), "masked_select", "CUDA graph");
}

TEST(Graph, WaitsForWhatAnotherThreadHasWritten) {
  const Tensor value = ones({3}, kGpu);
  const auto graph = kernels::capture_graph(kGpu, [&] { value.mul_(2); });
  std::thread([&] { value.add_(1); }).join();
  graph->replay();
  EXPECT_CLOSE(value, full({3}, 4.0), 0);
}

TEST(Graph, CallsTheHostBetweenItsParts) {
  const Tensor value = ones({}, kGpu);
  std::vector<float> seen;
  const auto graph = kernels::capture_graph(kGpu, [&] {
    const Tensor doubled = value * 2;
    kernels::interrupt_graph(kGpu, [&seen, doubled] { seen.push_back(doubled.item<float>()); });
    kernels::interrupt_graph(kGpu, [doubled] { doubled.add_(1); });
    value.copy_(doubled);
  });
  graph->replay();
  graph->replay();
  EXPECT_THAT(seen, ElementsAre(2, 6));
  EXPECT_EQ(value.item<float>(), 7);
}

TEST(Graph, AnotherThreadMayWaitForTheGpuDuringACapture) {
  const Tensor value = ones({3}, kGpu);
  const auto graph = kernels::capture_graph(kGpu, [&] {
    value.mul_(2);
    std::thread([] { EXPECT_NO_THROW(cuda::synchronize(kGpu)); }).join();
  });
  graph->replay();
  EXPECT_CLOSE(value, full({3}, 2.0), 0);
}

TEST(Graph, RefusesToReadAValueAndGivesAllMemoryBack) {
  const Tensor value = ones({}, kGpu);
  const int64_t before = memory_stats(kGpu).allocated_bytes;
  EXPECT_ERROR(kernels::capture_graph(kGpu, [&] { (value + 1).item<float>(); }), "cannot wait", "graph");
  kernels::capture_graph(kGpu, [&] { value.add_(value + 1); })->replay();
  EXPECT_EQ(value.item<float>(), 3);
  EXPECT_EQ(memory_stats(kGpu).allocated_bytes, before);
}

constexpr std::string_view kCnn = R"({
  "model": {"type": "sequential", "layers": [
    {"type": "conv2d", "out_channels": 4, "kernel_size": 3}, {"type": "batch_norm"}, {"type": "relu"},
    {"type": "flatten"}, {"type": "dropout", "p": 0.2}, {"type": "counter"}, {"type": "linear", "out_features": 3}]},
  "data": {"type": "synthetic", "shape": [1, 5, 5], "classes": 3, "validation": 0.125},
  "optimizer": {"type": "adamw", "lr": 0.01}, "schedule": {"type": "cosine"},
  "train": {"batch_size": 6, "steps": 20, "clip_grad_norm": 0.5, "accumulation_steps": 2}})";

constexpr std::string_view kGpt = R"({
  "model": {"type": "gpt2", "n_layer": 1, "n_head": 2, "n_embd": 16, "n_positions": 4, "vocab_size": 11,
            "dropout": 0.1, "activation_checkpointing": true},
  "data": {"type": "synthetic", "vocab_size": 11, "context": 4, "validation": 0.125},
  "optimizer": {"type": "adamw", "lr": 0.01},
  "train": {"batch_size": 6, "steps": 20, "precision": "bf16"}})";

/// Of the first replica.
struct Outcome {
  NamedTensors state = {};
  double loss = 0;
  int forwards = 0;
  int64_t replays = 0;
  std::vector<std::string> warnings = {};  // About graphs.
};

struct Setting {
  std::vector<Device> devices = {kGpu};
  int reading_rank = -1;  // Its counter reads a value back.
  int64_t short_batch = 4;
};

/// Twelve steps, with a short batch at the fifth, a new start of the metrics at the fourth, and a validation.
Outcome train_with(std::string_view config, const std::vector<std::string>& assignments,
                   const Setting& setting = {}) {
  [[maybe_unused]] static const bool registered = [] {
    layer_types().add(
        {"counter", "Counts its calls."},
        [](const Json& /*options*/, ModelBuilder& /*builder*/) { return std::make_shared<Counter>(); });
    for (const bool selects : {false, true}) {
      layer_types().add({selects ? "selector" : "drawer", "Draws."},
                        [selects](const Json& /*options*/, ModelBuilder& /*builder*/) {
                          return std::make_shared<Selector>(selects);
                        });
    }
    return true;
  }();
  const Experiment experiment(resolve_config(Json::parse(config, {.file = "net.json"}), assignments));
  const auto source = experiment.add_task_modules(experiment.make_model(kCPU), kCPU);
  const WarningCollector warnings;
  Outcome outcome;
  run_replicas(setting.devices, [&](Communicator& group) {
    Replica replica(experiment, nn::replicate(*source, group), group);
    data::Loader loader = experiment.train_loader(0);
    Counter::calls = 0;
    Counter::reads_back_here = group.rank() == setting.reading_rank;
    for (int64_t step = 0; step < 12; ++step) {
      if (step == 3) replica.meter().reset();
      if (step == 11) replica.evaluate();
      const int64_t size = step == 4 ? setting.short_batch : 6;
      int64_t own = 0;
      for (const data::Range part : replica.partition()(size)) own += part.count;
      replica.train_step(loader.next()->slice({group.rank() == 0 ? 0 : size - own, own}), size, step);
    }
    if (group.rank() != 0) return;
    outcome = {replica.model().state_dict(), replica.meter().read().loss, Counter::calls,
               replica.graph_replays()};
  });
  outcome.warnings = warnings.messages();
  std::erase_if(outcome.warnings,
                [](const std::string& text) { return text.find("graph") == std::string::npos; });
  return outcome;
}

void expect_same_bits(const Outcome& a, const Outcome& b) {
  EXPECT_EQ(a.loss, b.loss);
  for (size_t i = 0; i < a.state.size(); ++i)
    EXPECT_TRUE(equal(a.state[i].tensor, b.state[i].tensor)) << a.state[i].name;
}

TEST(StepGraph, GivesTheSameBitsWithFewerForwardsOnTheHost) {
  for (const std::string precision : {"train.precision=fp32", "train.precision=bf16"}) {
    const Outcome with = train_with(kCnn, {precision, "train.cuda_graph=true"});
    const Outcome without = train_with(kCnn, {precision, "train.cuda_graph=false"});
    expect_same_bits(with, without);
    EXPECT_EQ(without.forwards, 2 * 12);
    EXPECT_EQ(with.forwards, 2 * 10);
    EXPECT_EQ(with.replays, 4);
    EXPECT_THAT(with.warnings, ElementsAre());
    EXPECT_THAT(without.warnings, ElementsAre());
  }
}

TEST(StepGraph, DrawsNewMasksInAttentionAndInRecomputation) {
  expect_same_bits(train_with(kGpt, {}), train_with(kGpt, {"train.cuda_graph=false"}));
}

TEST(StepGraph, IsOffByDefaultForAUsersOwnLayerAndSaysSo) {
  const Outcome outcome = train_with(kCnn, {});
  EXPECT_EQ(outcome.forwards, 2 * 12);
  EXPECT_THAT(outcome.warnings,
              ElementsAre(AllOf(HasSubstr("layer type counter"), HasSubstr("train.cuda_graph=true"))));
}

TEST(StepGraph, GivesWayToAStepThatReadsAValueAndSaysSo) {
  const Outcome with = train_with(kCnn, {"train.cuda_graph=true"}, {.reading_rank = 0});
  expect_same_bits(with, train_with(kCnn, {"train.cuda_graph=false"}, {.reading_rank = 0}));
  EXPECT_EQ(with.forwards, 2 * 12 + 1);
  EXPECT_THAT(with.warnings, ElementsAre(HasSubstr("the host cannot wait")));
}

TEST(StepGraph, DrawsAnewByProbabilities) {
  const Outcome with = train_with(kCnn, {"model.layers.5.type=drawer", "train.cuda_graph=true"});
  expect_same_bits(with, train_with(kCnn, {"model.layers.5.type=drawer", "train.cuda_graph=false"}));
  EXPECT_EQ(with.replays, 4);
}

TEST(StepGraph, GivesWayToSizesThatDependOnValuesWhichADryRunAssumes) {
  const std::string layer = "model.layers.5.type=selector";
  const Outcome with = train_with(kCnn, {layer, "train.cuda_graph=true"});
  expect_same_bits(with, train_with(kCnn, {layer, "train.cuda_graph=false"}));
  EXPECT_EQ(with.replays, 0);
  EXPECT_THAT(with.warnings,
              ElementsAre(HasSubstr("masked_select: the size of its result depends on values")));

  const WarningCollector warnings;
  const Experiment experiment(
      resolve_config(Json::parse(kCnn, {.file = "net.json"}), {layer, "monitor=loss"}));
  EXPECT_GT(dry_run(experiment).peak_bytes, 0);
  EXPECT_THAT(warnings.messages(),
              ElementsAre(AllOf(HasSubstr("masked_select"), HasSubstr("as if every element is selected"))));
}

/// Through NCCL if there are two GPUs, and through host memory.
std::vector<std::vector<Device>> pairs_of_gpus() {
  if (cuda::device_count() == 1) return {{kGpu, kGpu}};
  return {{kGpu, kGpu}, {kGpu, Device(kCUDA, 1)}};
}

TEST(StepGraph, GivesReplicasTheSameBits) {
  for (const std::vector<Device>& devices : pairs_of_gpus()) {
    // The short batch leaves the first replica's share as it was, so only the second can tell.
    const Setting setting{.devices = devices, .short_batch = 5};
    for (const std::string_view config : {kCnn, kGpt}) {
      const Outcome with =
          train_with(config, {"train.cuda_graph=true", "train.accumulation_steps=1"}, setting);
      expect_same_bits(with,
                       train_with(config, {"train.cuda_graph=false", "train.accumulation_steps=1"}, setting));
      EXPECT_EQ(with.replays, 4);
      EXPECT_THAT(with.warnings, ElementsAre());
    }
  }
}

TEST(StepGraph, ServesAReplicaWithoutSamples) {
  // Batch norm needs two samples, so each slice of three goes to the first replica.
  const Setting setting{.devices = pairs_of_gpus().back()};
  const Outcome with = train_with(kCnn, {"train.cuda_graph=true"}, setting);
  expect_same_bits(with, train_with(kCnn, {"train.cuda_graph=false"}, setting));
  EXPECT_EQ(with.replays, 4);
}

TEST(StepGraph, AllReplicasGiveWayWhenOneCannotCapture) {
  const Setting setting{.devices = pairs_of_gpus().back(), .reading_rank = 1};
  const Outcome with = train_with(kCnn, {"train.cuda_graph=true", "train.accumulation_steps=1"}, setting);
  expect_same_bits(with, train_with(kCnn, {"train.cuda_graph=false", "train.accumulation_steps=1"}, setting));
  EXPECT_EQ(with.replays, 0);
  EXPECT_THAT(with.warnings, ElementsAre(HasSubstr("the host cannot wait")));
}

TEST(StepGraph, IsOffBesideAReplicaOnTheCpuAndSaysSo) {
  const Outcome outcome = train_with(kGpt, {}, {.devices = {kGpu, kCPU}});
  EXPECT_EQ(outcome.replays, 0);
  EXPECT_THAT(outcome.warnings, ElementsAre(HasSubstr("on the CPU")));
}

}  // namespace
}  // namespace ramet::train
