#include <fmt/format.h>
#include <ramet/core/guards.h>
#include <ramet/core/runtime/assumed_sizes.h>
#include <ramet/train/experiment/experiment.h>

#include <algorithm>

namespace ramet::train {
namespace {

/// The means that the task gives in validation, as a forward on `meta` shows them.
std::vector<Mean> means_of_task(const Experiment& experiment) {
  const std::shared_ptr<RunModules> modules =
      experiment.add_task_modules(experiment.make_model(kMeta), kMeta);
  modules->eval();
  const std::unique_ptr<Loss> loss = experiment.make_loss(kMeta);
  const NoGradGuard no_grad;
  const AssumedSizesGuard assuming;
  return blame(experiment.config()["task"], [&] {
    const auto members = modules->by_name();
    const TaskParts parts{
        modules->model(), members, loss.get(), {experiment.dtype(), kMeta}, /*training=*/false};
    return experiment.task().forward(parts, experiment.example_batch()).means;
  });
}

}  // namespace

Scoring choose_scoring(const Experiment& experiment, bool with_monitor) {
  const Json& config = experiment.config();
  const Json* monitor = with_monitor ? config.find("monitor") : nullptr;
  const std::vector<Mean> means =
      monitor != nullptr || config.has("metrics") ? means_of_task(experiment) : std::vector<Mean>();
  std::vector<std::string> names(means.size());
  std::ranges::transform(means, names.begin(), &Mean::name);
  Scoring scoring{.metrics = choose_metrics(config, experiment.outputs(), names)};
  if (monitor == nullptr) return scoring;

  std::vector<Monitor> choices{{"loss", Direction::LowerIsBetter}};
  for (const Mean& mean : means) choices.push_back({mean.name, mean.direction});
  for (const OutputMetric& each : scoring.metrics)
    choices.push_back({each.name, each.metric.direction, each.options});
  const auto chosen = std::ranges::find(choices, monitor->string(), &Monitor::name);
  if (chosen == choices.end()) {
    names.resize(choices.size());
    std::ranges::transform(choices, names.begin(), &Monitor::name);
    monitor->reject(fmt::format("validation reports no {}; {}. `metrics` adds others", monitor->dump(),
                                suggestion(monitor->string(), names, "scores")));
  }
  scoring.monitor = *chosen;
  return scoring;
}

}  // namespace ramet::train
