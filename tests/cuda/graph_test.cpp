// CUDA graphs, by themselves and in the trainer's step.

#include <ramet/core/cuda.h>
#include <ramet/core/kernels/graph.h>
#include <ramet/core/memory.h>
#include <ramet/train/replica.h>
#include <ramet/train/run_config.h>

#include <thread>

#include "support/assertions.h"

namespace {

/// A layer of the user's own, which shows how often the host has run a forward.
struct Counter : ramet::nn::Cloneable<Counter> {
  ramet::Tensor forward(const ramet::Tensor& x) const {
    if (is_training() && x.is_cuda()) ++calls;
    return reads_back && x.is_cuda() ? x * x.detach().mean().item<double>() : x;
  }

  static inline int calls = 0;
  static inline bool reads_back = false;
};

}  // namespace

namespace ramet::train {
namespace {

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

TEST(Graph, WaitsForWhatAnotherThreadHasWritten) {
  const Tensor value = ones({3}, kGpu);
  const auto graph = kernels::capture_graph(kGpu, [&] { value.mul_(2); });
  std::thread([&] { value.add_(1); }).join();
  graph->replay();
  EXPECT_CLOSE(value, full({3}, 4.0), 0);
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

struct Outcome {
  NamedTensors state;
  double loss;
  int forwards;
};

/// Twelve steps, with a short batch at the fifth, a new start of the metrics at the fourth, and a validation.
Outcome train_with(std::string_view config, const std::vector<std::string>& assignments) {
  [[maybe_unused]] static const bool registered = [] {
    layer_types().add(
        {"counter", "Counts its calls."},
        [](const Json& /*options*/, ModelBuilder& /*builder*/) { return std::make_shared<Counter>(); });
    return true;
  }();
  const Experiment experiment(resolve_config(Json::parse(config, {.file = "net.json"}), assignments));
  Replica replica(experiment, kGpu);
  data::Loader loader = experiment.train_loader(0);
  Counter::calls = 0;
  for (int64_t step = 0; step < 12; ++step) {
    if (step == 3) replica.meter().reset();
    if (step == 11) replica.evaluate();
    replica.train_step(loader.next()->slice({0, step == 4 ? 4 : 6}), step);
  }
  return {replica.model().state_dict(), replica.meter().read().loss, Counter::calls};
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
  }
}

TEST(StepGraph, DrawsNewMasksInAttentionAndInRecomputation) {
  expect_same_bits(train_with(kGpt, {}), train_with(kGpt, {"train.cuda_graph=false"}));
}

TEST(StepGraph, IsOffByDefaultForAUsersOwnLayer) { EXPECT_EQ(train_with(kCnn, {}).forwards, 2 * 12); }

TEST(StepGraph, GivesWayToAStepThatReadsAValue) {
  Counter::reads_back = true;
  const Outcome with = train_with(kCnn, {"train.cuda_graph=true"});
  expect_same_bits(with, train_with(kCnn, {"train.cuda_graph=false"}));
  EXPECT_EQ(with.forwards, 2 * 12 + 1);
  Counter::reads_back = false;
}

}  // namespace
}  // namespace ramet::train
