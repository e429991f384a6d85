#include <ramet/core/memory.h>
#include <ramet/core/ops.h>
#include <ramet/nn/module.h>
#include <ramet/optim/clip.h>
#include <ramet/train/replica.h>

#include <algorithm>

namespace ramet::train {

Replica::Replica(const Experiment& experiment, Device device)
    : experiment_(experiment),
      device_(device),
      model_(experiment.make_model(device)),
      random_sites_(nn::random_sites(*model_)),
      loss_(experiment.make_loss(device)),
      optimizer_(optimizer_types().make(experiment.config()["optimizer"], model_->named_parameters())),
      schedule_(schedule_types().make(experiment.config()["schedule"], experiment.total_steps())),
      meter_(device),
      seed_(experiment.seed()),
      base_lr_(experiment.config()["optimizer"]["lr"].number()),
      accumulation_steps_(experiment.config()["train"]["accumulation_steps"].integer()),
      autocast_(experiment.precision() == "bf16") {
  if (const Json* norm = experiment.config()["train"].find("clip_grad_norm")) max_grad_norm_ = norm->number();
}

void Replica::train_step(const data::Batch& batch, int64_t step) {
  // Each slice's backward starts from 1 / weight, so the gradients add up to those of the batch's mean.
  const Tensor weight = loss_->weight(batch.targets().to(device_)).to(experiment_.dtype());
  const Tensor seed_gradient = where(weight > 0, reciprocal(weight), 0);
  const int64_t slices = slice_count(batch.size());
  for (int64_t i = 0; i < slices; ++i) {
    forward(batch, data::Range{0, batch.size()}.part(i, slices), step, meter_).backward(seed_gradient);
  }
  meter_.end_batch(weight, batch.size());
  if (max_grad_norm_) optim::clip_grad_norm_(optimizer_->parameters(), *max_grad_norm_);
  optimizer_->step(schedule_, step);
  optimizer_->zero_grad();
}

Metrics Replica::evaluate() {
  const nn::EvalGuard eval_mode(*model_);
  const NoGradGuard no_grad;
  Meter meter(device_);
  data::Loader loader = experiment_.validation_loader();
  for (int64_t step = 0; const std::optional<data::Batch> batch = loader.next(); ++step) {
    const int64_t slices = slice_count(batch->size());
    for (int64_t i = 0; i < slices; ++i)
      forward(*batch, data::Range{0, batch->size()}.part(i, slices), step, meter);
    meter.end_batch(loss_->weight(batch->targets().to(device_)), batch->size());
  }
  return meter.read().means();
}

int64_t Replica::slice_count(int64_t samples) const {
  const int64_t smallest_slice = experiment_.model_facts().needs_two_samples ? 2 : 1;
  return std::clamp<int64_t>(samples / smallest_slice, 1, accumulation_steps_);
}

Tensor Replica::forward(const data::Batch& batch, data::Range slice, int64_t step, Meter& meter) {
  const data::Batch part = batch.slice(slice).to(device_);
  const KeyedRandomGuard random({.seed = seed_,
                                 .step = static_cast<uint64_t>(step),
                                 .first_sample = slice.first,
                                 .samples = slice.count,
                                 .sites = &random_sites_});
  const AutocastGuard autocast(autocast_);
  const Tensor outputs = (*model_)(part.inputs());
  Tensor sum = loss_->sum(outputs, part.targets());
  meter.add_slice(sum, loss_->hits(outputs.detach(), part.targets()));
  return sum;
}

Footprint dry_run(const Experiment& experiment, bool with_init) {
  const Json& config = experiment.config();
  const int64_t bytes_before = memory_stats(kMeta).allocated_bytes;
  Replica replica(experiment, kMeta);
  if (with_init) experiment.load_initial_weights(replica.model());

  std::vector<Tensor> parameters = replica.model().parameters();
  Footprint footprint{.parameters = count_elements(parameters)};
  std::erase_if(parameters, [](const Tensor& parameter) { return !parameter.requires_grad(); });
  footprint.trainable_parameters = count_elements(parameters);

  reset_peak_memory_stats(kMeta);
  if (!parameters.empty()) {
    // The optimizer's state exists from the second step on.
    for (const int64_t step : {0, 1}) {
      blame(config, [&] { replica.train_step(experiment.example_batch(), step); }, "cannot train this: ");
    }
  } else if (experiment.total_steps() > 0) {
    if (footprint.parameters == 0) config["model"].reject("the model has no parameters to train");
    config["freeze"].reject("this leaves no parameter to train");
  }
  footprint.peak_bytes = memory_stats(kMeta).peak_allocated_bytes - bytes_before;
  return footprint;
}

}  // namespace ramet::train
