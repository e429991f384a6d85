#include <fmt/format.h>
#include <ramet/core/memory.h>
#include <ramet/core/runtime/assumed_sizes.h>
#include <ramet/core/runtime/meta.h>
#include <ramet/nn/gradient_packing.h>
#include <ramet/train/loop/footprint.h>
#include <ramet/train/loop/heaviest_batch.h>
#include <ramet/train/loop/replica.h>
#include <algorithm>

namespace ramet::train {

Footprint dry_run(const Experiment& experiment, bool with_init) {
  const Json& config = experiment.config();
  for (const char* key : {"early_stopping", "monitor"}) {
    if (config.has(key) && !experiment.data().validation)
      config[key].reject("this needs validation scores, and the config has no data.validation");
  }
  experiment.check_replicas(experiment.fewest_replicas());
  const MetaStandInGuard stand_in(experiment.device());
  const AssumedSizesGuard assuming;
  empty_cache(kMeta);
  const int64_t bytes_before = memory_stats(kMeta).allocated_bytes;
  Replica replica(experiment, kMeta);
  if (with_init) experiment.load_initial_weights(replica.model());
  if (with_init) experiment.load_initial_task_modules(replica.modules());
  replica.keep_average();

  std::vector<Tensor> parameters =
      replica.modules().part(true, std::not_fn(&RunModules::Member::is_constant)).parameters();
  Footprint footprint{.parameters = count_elements(parameters)};
  std::erase_if(parameters, [](const Tensor& parameter) { return !parameter.requires_grad(); });
  footprint.trainable_parameters = count_elements(parameters);
  footprint.skips_padding = !replica.packed_targets().empty();

  empty_cache(kMeta);
  reset_peak_memory_stats(kMeta);
  const BatchPartition& partition = replica.partition();
  if (!parameters.empty()) {
    const data::Batch batch = heaviest_batch(experiment, replica.packed_targets());
    const int64_t last_size = experiment.train_sampler().batch_size(experiment.steps_per_epoch() - 1);
    // The optimizer's state exists from the second step on, and an epoch's last batch has other sizes.
    for (const int64_t step : {0, 1, 2}) {
      if (step == 2 && (last_size >= batch.size() || experiment.total_steps() < experiment.steps_per_epoch()))
        break;
      const int64_t size = step == 2 ? last_size : batch.size();
      blame(
          config, [&] { replica.train_step(batch.slice({0, partition.own_samples(size)}), size, step); },
          "cannot train this: ");
    }
    const std::vector<data::Range> last_places =
        experiment.partition(partition.replicas - 1, partition.replicas)(last_size);
    if (std::ranges::count(last_places, 0, &data::Range::count) > 0) {
      blame(
          config, [&] { replica.train_step(batch.slice({0, 0}), 0); },
          fmt::format("cannot train this: a batch of {} leaves a device without samples, and then ",
                      last_size));
    }
  } else if (experiment.total_steps() > 0) {
    if (footprint.parameters == 0) config["model"].reject("the model has no parameters to train");
    config["freeze"].reject("this leaves no parameter to train");
  }
  assuming.warn();
  footprint.peak_bytes = memory_stats(kMeta).peak_allocated_bytes - bytes_before;
  footprint.reserved_bytes = memory_stats(kMeta).reserved_bytes - bytes_before;
  footprint.state_bytes = std::min(
      footprint.peak_bytes, memory_stats(kMeta).allocated_bytes - bytes_before + replica.gradient_bytes());
  if (partition.replicas > 1 && !partition.exchange) {
    std::erase_if(parameters, std::not_fn(nn::packs_gradient));
    footprint.reserved_bytes += count_elements(parameters) * element_size(experiment.dtype());
  }
  return footprint;
}

}  // namespace ramet::train
