// A replica's share of a validation.

#include <ramet/core/runtime/varying_sizes.h>
#include <ramet/train/loop/replica.h>

namespace ramet::train {

std::unique_ptr<ValidationTally> Replica::evaluate(const NextShare& next_share) {
  if (graph_) graph_->release();
  if (!average_ || !experiment_.config()["ema"]["evaluate"].boolean()) return score(model(), next_share);
  std::unique_ptr<ValidationTally> tally;
  average_->lend([&](nn::Module& average) {
    random_sites_.merge(nn::random_sites(average));
    tally = score(average, next_share);
  });
  return tally;
}

std::unique_ptr<ValidationTally> Replica::score(nn::Module& scored, const NextShare& next_share) {
  RunModules others = modules_->saved_members();
  // Checkpoints hold the first replica's running statistics, so those are the ones to score.
  if (group() != nullptr) nn::broadcast_buffers(scored, communicator_);
  if (group() != nullptr) nn::broadcast_buffers(others, communicator_);
  const Bf16WeightCache::Guard cache(bf16_weights_);
  const nn::EvalGuard model_in_eval_mode(scored);
  const nn::EvalGuard others_in_eval_mode(others);
  const NoGradGuard no_grad;
  // Validation leaves other blocks in the cache than training does.
  most_packed_tokens_ = 0;
  int64_t most_tokens = 0;
  const VaryingSizesGuard varying_sizes(most_tokens);
  const Task& task = experiment_.task();
  const TaskParts parts = parts_with(scored, /*training=*/false);
  const data::Sampler sampler = experiment_.validation_sampler();
  auto tally =
      std::make_unique<ValidationTally>(experiment_.outputs(), metrics(), sampler.dataset_size(), device_);
  const GatheringTask::Scorer gathered =
      gathering_ != nullptr ? gather_validation(parts, next_share) : nullptr;
  data::Loader loader = experiment_.validation_loader(partition_, device_);
  int64_t samples_before = 0;
  for (int64_t step = 0; const std::optional<data::Batch> share = next_share(loader); ++step) {
    for (const auto& [number, place, samples] : cut(*share, sampler.batch_size(step))) {
      const int64_t first = samples_before + place.first;
      if (gathered) {
        tally->add(gathered({first, place.count}, {samples_before, sampler.batch_size(step)}),
                   samples.to(device_), first);
      } else {
        const KeyedRandomGuard random(random_keys(seed_, step, place));
        const AutocastGuard autocast(autocast_);
        tally->add(task.forward(parts, samples), samples.to(device_), first);
      }
      if (partition_.is_virtual())
        tally->end_part(task.weight(parts, samples).to(device_), place.count, first);
    }
    if (!partition_.is_virtual()) tally->end_batch(task.weight(parts, *share).to(device_), share->size());
    samples_before += sampler.batch_size(step);
  }
  return tally;
}

}  // namespace ramet::train
