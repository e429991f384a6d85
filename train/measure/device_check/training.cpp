// Whole training steps: against the CPU, with and without a CUDA graph, on all devices together, sharded, and
// with virtual replicas.

#include <ramet/core/check.h>
#include <ramet/core/cuda.h>
#include <ramet/core/ops.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/loop/team.h>
#include <ramet/train/measure/device_check/checks.h>
#include <algorithm>

#include <chrono>

namespace ramet::train::device_check {
namespace {

/// A graph is captured in the third, so the last two are replays.
constexpr int kUntimedSteps = 3;
constexpr int kTimedSteps = 2;

constexpr const char* kWithGraph = "train.cuda_graph=true";

/// The models have no ReLU, which would amplify rounding.
struct TrainingCheck {
  const char* name;
  const char* precision;
  double tolerance;
  /// A config, with the three sizes left open.
  const char* config;
  BySize<Dims> sizes;
};

std::vector<TrainingCheck> training_checks() {
  return {
      {"GPT",
       "bf16",
       0.1,
       R"({{"model": {{"type": "gpt2", "n_layer": 2, "n_head": 4, "n_embd": {2}, "n_positions": {1}, "vocab_size": 1001, "dropout": 0}},
               "data": {{"type": "synthetic", "vocab_size": 1001, "context": {1}}}, "train": {{"batch_size": {0}}}}})",
       {{{2, 8, 32}, {4, 64, 128}, {8, 256, 512}}}},
      {"CNN",
       "fp32",
       1e-3,
       R"({{"model": {{"type": "sequential", "layers": [
                 {{"type": "conv2d", "out_channels": {2}, "kernel_size": 3, "padding": 1, "bias": false}},
                 {{"type": "batch_norm"}}, {{"type": "gelu"}}, {{"type": "avg_pool2d", "kernel_size": 2}},
                 {{"type": "conv2d", "out_channels": {2}, "kernel_size": 3}}, {{"type": "gelu"}}, {{"type": "flatten"}},
                 {{"type": "dropout", "p": 0.2}}, {{"type": "linear", "out_features": 10}}]}},
               "data": {{"type": "synthetic", "shape": [3, {1}, {1}], "classes": 10}}, "train": {{"batch_size": {0}}}}})",
       {{{4, 8, 8}, {32, 32, 32}, {128, 32, 64}}}}};
}

struct Trained {
  Tensor change;  // Of all weights, in one row on the CPU.
  double step_seconds = 0;
  int64_t replays = 0;
};

Tensor all_weights(nn::Module& model) {
  std::vector<Tensor> rows;
  for (const Tensor& weight : model.parameters())
    rows.push_back(weight.detach().to(kCPU).to(kFloat64).flatten());
  return cat(rows);
}

Trained train_on(const std::string& devices, const std::string& config, const std::string& precision,
                 const std::vector<std::string>& more = {}) {
  std::vector<std::string> settings{"train.devices=" + devices, "train.precision=" + precision,
                                    "train.timeout_seconds=60", "train.cuda_graph=false",
                                    R"(optimizer={"type": "sgd", "lr": 0.02})"};
  settings.insert(settings.end(), more.begin(), more.end());
  const Experiment experiment(resolve_config(Json::parse(config), settings));
  Trained trained;
  Team::run(experiment, {}, [&](Team& team) {
    const Tensor initial = all_weights(team.first().model());
    const auto take_steps = [&](int steps) {
      const auto start = std::chrono::steady_clock::now();
      for (int step = 0; step < steps; ++step) team.train_step();
      team.read_training_sums();
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / steps;
    };
    take_steps(kUntimedSteps);
    trained.step_seconds = take_steps(kTimedSteps);
    trained.change = all_weights(team.first().model()) - initial;
    trained.replays = team.first().graph_replays();
  });
  return trained;
}

}  // namespace

void check_training(const DeviceCheck& check, const Report& report) {
  const std::vector<Device> group = group_of(check);
  std::vector<std::string> places;
  places.reserve(check.devices.size() + 1);
  for (const Device device : check.devices) places.push_back(device.str());
  if (!group.empty()) places.push_back(range_text(group));
  const std::string virtual_replicas =
      fmt::format("train.virtual_replicas={}", std::max<size_t>(group.size(), 2));

  for (const TrainingCheck& model : training_checks()) {
    const Dims& n = at_size(model.sizes, check);
    const std::string config = fmt::format(fmt::runtime(model.config), n[0], n[1], n[2]);
    const auto on_cpu = [&](const std::vector<std::string>& settings) {
      return train_on("cpu", config, check.reference_precision(), settings).change;
    };
    // It returns the change of the weights, which is undefined after an error.
    const auto compare = [&](std::string_view manner, const std::string& place,
                             const std::vector<std::string>& settings, const Tensor& expected,
                             double tolerance) {
      Tensor change;
      const auto measure = [&](Finding& finding) {
        const Trained trained = train_on(place, config, model.precision, settings);
        finding.speed = 1e3 * trained.step_seconds;
        finding.error = relative_error(change = trained.change, expected);
        if (std::ranges::count(settings, kWithGraph) > 0 && trained.replays == 0)
          finding.problem = "no graph was replayed";
      };
      report(attempt({.check = fmt::format("{} steps{}", model.name, manner),
                      .precision = model.precision,
                      .size = n.str(),
                      .device = place,
                      .tolerance = tolerance,
                      .unit = "ms a step"},
                     measure));
      return change;
    };

    const Tensor expected = on_cpu({});
    for (const std::string& place : places) {
      const Tensor plain = compare("", place, {}, expected, model.tolerance);
      if (check.is_of_gpus() && plain.defined()) compare(", with a graph", place, {kWithGraph}, plain, 0);
    }
    const Tensor in_parts = compare(", virtual replicas", places.front(), {virtual_replicas},
                                    on_cpu({virtual_replicas}), model.tolerance);
    if (group.empty()) continue;
    compare(", sharded", places.back(), {"train.sharding=gradients"}, expected, model.tolerance);
    std::vector<std::string> together{virtual_replicas, "train.sharding=optimizer"};
    if (check.is_of_gpus()) together.emplace_back(kWithGraph);
    if (in_parts.defined()) compare(", the same bits", places.back(), together, in_parts, 0);
  }
}

}  // namespace ramet::train::device_check
