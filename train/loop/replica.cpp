#include <ramet/core/distributed/packing.h>
#include <ramet/core/memory.h>
#include <ramet/core/ops.h>
#include <ramet/core/processes.h>
#include <ramet/core/runtime/meta.h>
#include <ramet/core/tensor_making.h>
#include <ramet/models/language_model.h>
#include <ramet/nn/moving_average.h>
#include <ramet/train/loop/ema.h>
#include <ramet/train/loop/replica.h>
#include <ramet/train/run/loading.h>
#include <ramet/train/tasks/exact_match.h>

#include <algorithm>

namespace ramet::train {
namespace {

int64_t fewest_samples(const Experiment& experiment) {
  return experiment.model_facts().needs_two_samples ? 2 : 1;
}

/// Hands out the slices of a replica's share, one after the other.
class Slicer {
 public:
  Slicer(const data::Batch& share, Device device) : share_(share), device_(device) {}

  data::Batch next(int64_t samples) {
    NamedTensors tensors = share_.slice({std::exchange(taken_, taken_ + samples), samples}).tensors();
    for (auto& [name, tensor] : tensors) tensor = borrow_on(tensor, device_);
    return data::Batch(std::move(tensors));
  }

 private:
  const data::Batch& share_;
  Device device_;
  int64_t taken_ = 0;
};

}  // namespace

Replica::Replica(const Experiment& experiment, Device device)
    : Replica(experiment, experiment.make_model(device), device, nullptr) {}

Replica::Replica(const Experiment& experiment, ModulePtr model, Communicator& communicator)
    : Replica(experiment, std::move(model), communicator.device(),
              communicator.size() > 1 ? &communicator : nullptr) {}

Replica::Replica(const Experiment& experiment, ModulePtr model, Device device, Communicator* group)
    : experiment_(experiment),
      device_(device),
      group_(group),
      partition_{.slices = experiment.config()["train"]["accumulation_steps"].integer(),
                 .fewest_samples = fewest_samples(experiment)},
      model_(std::move(model)),
      random_sites_(nn::random_sites(*model_)),
      loss_(experiment.make_loss(device)),
      optimizer_(optimizer_types().make(experiment.config()["optimizer"], model_->named_parameters())),
      schedule_(schedule_types().make(experiment.config()["schedule"], experiment.total_steps())),
      meter_(device),
      rounded_weights_(model_->parameters()),
      seed_(experiment.seed()),
      base_lr_(experiment.config()["optimizer"]["lr"].number()),
      autocast_(experiment.precision() == "bf16") {
  const Json& train = experiment.config()["train"];
  if (const Json* norm = train.find("clip_grad_norm")) optimizer_->set_max_grad_norm(norm->number());
  if (const Json* choice = train.find("cuda_graph");
      device.is_cuda() && (choice == nullptr || choice->boolean())) {
    graph_.emplace(
        *model_, *loss_,
        StepGraph::Options{
            .device = device, .seed = seed_, .group = group_, .trusts_any_class = choice != nullptr});
  }
  if (group_ == nullptr) return;
  partition_.rank = group_->rank();
  partition_.replicas = group_->size();
  reducer_.emplace(*model_, *group_);
  if (train["sync_batch_norm"].boolean()) sync_batch_norm_.emplace(*model_, *group_);
}

void Replica::keep_average(const NamedTensors& saved) {
  if (!experiment_.config().has("ema")) return;
  average_ = model_->clone();
  if (!saved.empty()) load_in_pieces(*average_, saved);
  random_sites_.merge(nn::random_sites(*average_));
}

void Replica::train_step(const data::Batch& share, int64_t batch_size, int64_t step) {
  const Bf16WeightCache::Guard rounded(rounded_weights_);
  if (graph_) {
    graph_->run(share, step, [&](const data::Batch& on_gpu) { compute_gradients(on_gpu, batch_size, step); });
  } else {
    // Slices are views of it with or without a graph, since their alignment may decide on a kernel.
    compute_gradients(device_.is_cuda() ? share.to(device_) : share, batch_size, step);
  }
  meter_.count_batch(batch_size);
  optimizer_->step(schedule_, step);
  optimizer_->zero_grad();
  if (average_) nn::update_moving_average(*average_, *model_, ema_decay(experiment_.config()["ema"], step));
}

void Replica::compute_gradients(const data::Batch& share, int64_t batch_size, int64_t step) {
  // Each slice's backward starts from 1 / weight, so the gradients add up to those of the batch's mean.
  const Tensor weight = batch_weight(share);
  const Tensor seed_gradient = where(weight > 0, reciprocal(weight), 0);
  std::optional<Meter> own_meter;
  if (group_ != nullptr) own_meter.emplace(device_);

  const std::vector<data::Range> places = partition_(batch_size);
  Slicer slicer(share, device_);
  for (const data::Range& place : places) {
    const Tensor sum =
        forward(*model_, slicer.next(place.count), place, step, own_meter ? *own_meter : meter_).loss_sum;
    if (group_ == nullptr) {
      sum.backward(seed_gradient);
    } else if (&place != &places.back()) {
      if (sum.requires_grad()) sum.backward(seed_gradient);
    } else {
      const Tensor slice_sums = own_meter->slice_sums();
      group_->start_all_reduce(slice_sums);  // The reducer's wait completes it.
      reducer_->backward(sum, seed_gradient);
      meter_.add_slice_sums(slice_sums);
    }
  }
  meter_.end_batch(weight);
}

Tensor Replica::batch_weight(const data::Batch& share) {
  const Tensor own = loss_->weight(share.targets().to(device_));
  if (group_ == nullptr) return own.to(experiment_.dtype());
  const Tensor total = own.to(kFloat64, /*copy=*/true);
  group_->start_all_reduce(total);
  group_->wait("the weight of the batch");
  return total.to(experiment_.dtype());
}

Metrics Replica::evaluate(const EvaluationOptions& options) {
  nn::Module& model = average_ && experiment_.config()["ema"]["evaluate"].boolean() ? *average_ : *model_;
  // Checkpoints hold the first replica's running statistics, so those are the ones to score.
  if (group_ != nullptr) nn::broadcast_buffers(model, *group_);
  if (graph_) graph_->release();
  const Bf16WeightCache::Guard rounded(rounded_weights_);
  const nn::EvalGuard eval_mode(model);
  const NoGradGuard no_grad;
  Meter meter(device_);
  ExactMatches exact_matches(experiment_);
  const data::Sampler sampler = experiment_.validation_sampler();
  data::Loader loader = experiment_.validation_loader(partition_, device_);
  for (int64_t step = 0; const std::optional<data::Batch> share = options.next_share(loader); ++step) {
    Slicer slicer(*share, device_);
    for (const data::Range& place : partition_(sampler.batch_size(step))) {
      const data::Batch part = slicer.next(place.count);
      const Scored scored = forward(model, part, place, step, meter, options.needs_outputs);
      if (place.count == 0) continue;
      if (options.observer && scored.head == nullptr) options.observer(scored.outputs, part.targets());
      exact_matches.add(scored.outputs, scored.head, part.targets());
    }
    meter.end_batch(loss_->weight(share->targets().to(device_)));
    meter.count_batch(share->size());
  }
  MetricSums sums = meter.read();
  sums.exact_matches = exact_matches.count();
  return exact_matches.means(add_up_over_group(sums));
}

MetricSums Replica::add_up_over_group(const MetricSums& own) {
  if (group_ == nullptr) return own;
  MetricSums total;
  for (const std::string& message : group_->exchange(distributed::pack(own), "the end of validation"))
    total.add_share(distributed::unpack<MetricSums>(message));
  return total;
}

Replica::Scored Replica::forward(nn::Module& model, const data::Batch& part, data::Range place, int64_t step,
                                 Meter& meter, bool needs_outputs) {
  const KeyedRandomGuard random({.seed = seed_,
                                 .step = static_cast<uint64_t>(step),
                                 .first_sample = place.first,
                                 .samples = place.count,
                                 .sites = &random_sites_});
  const AutocastGuard autocast(autocast_);
  std::optional<models::LanguageModel::HeadInput> before_head;
  if (const auto* language_model = dynamic_cast<models::LanguageModel*>(&model);
      language_model && !needs_outputs) {
    const detail::ModuleCall call(&model);
    before_head = language_model->forward_to_head(part.inputs());
  }
  const Tensor outputs = before_head ? Tensor() : model(part.inputs());
  const Loss::Score score = [&] {
    if (!before_head) return loss_->score(outputs, part.targets());
    const detail::ModuleCall call(before_head->head);
    return loss_->score_head(*before_head->head, before_head->features, part.targets());
  }();
  meter.add_slice(score.sum, score.hits);
  if (before_head) return {before_head->features.detach(), score.sum, before_head->head};
  return {outputs.detach(), score.sum};
}

Footprint dry_run(const Experiment& experiment, bool with_init) {
  const Json& config = experiment.config();
  if (config.has("early_stopping") && !experiment.data().validation) {
    config["early_stopping"].reject("this needs validation scores, and the config has no data.validation");
  }
  const MetaStandInGuard stand_in(experiment.device());
  empty_cache(kMeta);
  const int64_t bytes_before = memory_stats(kMeta).allocated_bytes;
  Replica replica(experiment, kMeta);
  if (with_init) experiment.load_initial_weights(replica.model());
  replica.keep_average();

  std::vector<Tensor> parameters = replica.model().parameters();
  Footprint footprint{.parameters = count_elements(parameters)};
  std::erase_if(parameters, [](const Tensor& parameter) { return !parameter.requires_grad(); });
  footprint.trainable_parameters = count_elements(parameters);

  empty_cache(kMeta);
  reset_peak_memory_stats(kMeta);
  if (!parameters.empty()) {
    const BatchPartition among_devices{.fewest_samples = fewest_samples(experiment),
                                       .replicas = static_cast<int>(experiment.devices().size())};
    const data::Batch batch = experiment.example_batch();
    const int64_t last_size = experiment.train_sampler().batch_size(experiment.steps_per_epoch() - 1);
    // The optimizer's state exists from the second step on, and an epoch's last batch has other sizes.
    for (const int64_t step : {0, 1, 2}) {
      if (step == 2 && (last_size >= batch.size() || experiment.total_steps() < experiment.steps_per_epoch()))
        break;
      const data::Batch share = batch.slice(among_devices(step == 2 ? last_size : batch.size()).front());
      blame(config, [&] { replica.train_step(share, step); }, "cannot train this: ");
    }
  } else if (experiment.total_steps() > 0) {
    if (footprint.parameters == 0) config["model"].reject("the model has no parameters to train");
    config["freeze"].reject("this leaves no parameter to train");
  }
  footprint.peak_bytes = memory_stats(kMeta).peak_allocated_bytes - bytes_before;
  footprint.reserved_bytes = memory_stats(kMeta).reserved_bytes - bytes_before;
  if (experiment.devices().size() > 1 || processes::count() > 1)
    footprint.reserved_bytes += footprint.trainable_parameters * element_size(experiment.dtype());
  return footprint;
}

}  // namespace ramet::train
