#include <ramet/core/tensor_making.h>
#include <ramet/train/experiment/capture.h>
#include <ramet/train/loop/replica.h>
#include <ramet/train/tasks/encoded_texts.h>
#include <ramet/train/tasks/packed_batch.h>

#include <algorithm>

namespace ramet::train {
namespace {

/// What a step runs that has not promised to do the same for every batch of one shape.
std::optional<std::string> uncapturable_part(const Experiment& experiment, const MetricList& metrics) {
  const Json& config = experiment.config();
  for (const char* key : {"model", "task"}) {
    if (auto found = uncapturable_type_in(config[key])) return found;
  }
  for (const Catalog* catalog : std::initializer_list<const Catalog*>{&task_types(), &loss_types()}) {
    const Json* section = config.find(catalog->family());
    if (section != nullptr && !catalog->declaration(*section).capturable)
      return catalog->family() + " type " + (*section)["type"].string();
  }
  for (const OutputMetric& each : metrics) {
    if (each.metric.in_training && !each.capturable) return "metric " + each.name;
  }
  return experiment.task().is_capturable() ? std::nullopt
                                           : std::optional<std::string>("types in the task's modules");
}

}  // namespace

Replica::Replica(const Experiment& experiment, Device device)
    : Replica(experiment, experiment.add_task_modules(experiment.make_model(device), device), device,
              nullptr) {}

Replica::Replica(const Experiment& experiment, std::shared_ptr<RunModules> modules,
                 Communicator& communicator)
    : Replica(experiment, std::move(modules), communicator.device(), &communicator) {}

Replica::Replica(const Experiment& experiment, std::shared_ptr<RunModules> modules, Device device,
                 Communicator* group)
    : experiment_(experiment),
      device_(device),
      alone_(device),
      communicator_(group != nullptr ? *group : alone_),
      partition_(experiment.partition(
          communicator_.rank(), device.is_meta() ? experiment.fewest_replicas() : communicator_.size())),
      modules_(std::move(modules)),
      task_modules_(modules_->by_name()),
      random_sites_(nn::random_sites(model())),
      loss_(experiment.make_loss(device)),
      training_parts_(parts_with(model(), /*training=*/true)),
      gathering_(dynamic_cast<const GatheringTask*>(&experiment.task())),
      update_groups_(UpdateGroup::all_of(*modules_, experiment.config(), communicator_, partition_.exchange)),
      schedule_(schedule_types().make(experiment.config()["schedule"], experiment.total_steps())),
      meter_(device),
      bf16_weights_(partition_.shards_gradients() ? std::vector<Tensor>() : modules_->parameters()),
      constants_(constant_tensors(*modules_)),
      plain_buffers_(communicator_.size() > 1 || partition_.is_virtual() ? plain_buffers(*modules_)
                                                                         : NamedTensors()),
      seed_(experiment.seed()),
      base_lr_(experiment.config()["optimizer"]["lr"].number()),
      autocast_(experiment.precision() == "bf16"),
      fuses_(!experiment.config()["train"].has("fusion") ||
             experiment.config()["train"]["fusion"].boolean()) {
  training_parts_.total_steps = experiment.total_steps();
  if (const auto* packing = dynamic_cast<const PackingTask*>(&experiment.task()))
    packed_targets_ = packing->packed_targets(training_parts_);
  if (is_text_encoder(model())) packed_targets_ = {kAttentionMask};
  // The model's modules keep the keys that their own paths give them.
  if (!task_modules_.empty()) random_sites_.merge(nn::random_sites(*modules_));
  for (const auto& [name, parameter] : modules_->named_parameters())
    random_sites_.emplace(parameter.id(), derive_key(0, name));
  const Json& train = experiment.config()["train"];
  // A graph would keep every gradient that has left for its owner.
  if (const Json* choice = train.find("cuda_graph");
      device.is_cuda() && (choice == nullptr || choice->boolean()) && !partition_.shards_gradients()) {
    graph_.emplace(
        update_groups_.front().leaves(),
        StepGraph::Options{
            .device = device,
            .seed = seed_,
            .group = this->group(),
            .uncapturable = choice == nullptr ? uncapturable_part(experiment, metrics()) : std::nullopt});
  }
  if (train["sync_batch_norm"].boolean() && !partition_.is_virtual())
    sync_batch_norm_.emplace(task_modules_.empty() ? model() : *modules_, communicator_);
}

TaskParts Replica::parts_with(nn::Module& model, bool training) const {
  return {model, task_modules_, loss_.get(), {experiment_.dtype(), device_}, training};
}

KeyedRandomGuard::Options Replica::random_keys(uint64_t seed, int64_t step, data::Range place) const {
  return {.seed = seed,
          .step = static_cast<uint64_t>(step),
          .first_sample = place.first,
          .samples = place.count,
          .sites = &random_sites_};
}

void Replica::keep_average(const NamedTensors& saved) {
  if (!experiment_.config().has("ema")) return;
  average_ = partition_.replicas > 1 && experiment_.config()["train"]["sharding"] != "none"
                 ? MovingAverage::sharded(model(), saved, communicator_, partition_.replicas)
                 : MovingAverage::whole(model(), saved);
}

int64_t Replica::gradient_bytes() const {
  const size_t parts = partition_.own_parts(experiment_.example_batch().size()).size();
  int64_t bytes = 0;
  for (const UpdateGroup& group : update_groups_) bytes = std::max(bytes, group.gradient_bytes(parts));
  return bytes;
}

SplitState Replica::optimizer_state() {
  NamedTensors tensors;
  std::vector<std::pair<optim::ShardedOptimizer*, size_t>> sources;
  for (const UpdateGroup& group : update_groups_) {
    optim::ShardedOptimizer* sharded = communicator_.size() > 1 ? group.sharded() : nullptr;
    for (size_t i = 0; NamedTensor& entry :
                       sharded != nullptr ? sharded->describe_state() : group.optimizer().state_dict()) {
      tensors.push_back(std::move(entry));
      sources.emplace_back(sharded, i++);
    }
  }
  return {tensors,
          [sources](size_t index) { return sources[index].first->gather_state(sources[index].second); }};
}

void Replica::load_optimizer_state(const NamedTensors& state) {
  std::vector<NamedTensors> states(update_groups_.size());
  for (const NamedTensor& entry : state) {
    const auto owner = std::ranges::find_if(update_groups_,
                                            [&](const UpdateGroup& group) { return group.owns(entry.name); });
    states[owner == update_groups_.end() ? 0 : owner - update_groups_.begin()].push_back(entry);
  }
  for (size_t i = 0; i < states.size(); ++i) update_groups_[i].load_state(states[i]);
}

bool Replica::is_packed(const data::Batch& share) const {
  return std::ranges::any_of(packed_targets_,
                             [&](const std::string& name) { return is_packed_by(name, share.at(name)); });
}

std::vector<Replica::Part> Replica::cut(const data::Batch& share, int64_t batch_size) const {
  const std::vector<int64_t> numbers = partition_.own_parts(batch_size);
  const Device device = !device_.is_cpu() && is_packed(share) ? Device(kCPU) : device_;
  std::vector<Part> parts;
  for (int64_t taken = 0; const data::Range& place : partition_(batch_size)) {
    NamedTensors tensors = share.slice({std::exchange(taken, taken + place.count), place.count}).tensors();
    // Where a part lies in the share depends on the replicas, and its alignment may decide on a kernel.
    for (auto& [name, tensor] : tensors)
      tensor = partition_.is_virtual() ? tensor.to(device, /*copy=*/true) : borrow_on(tensor, device);
    parts.push_back({numbers[parts.size()], place, data::Batch(std::move(tensors))});
  }
  return parts;
}

}  // namespace ramet::train
