#include <ramet/optim/shards.h>
#include <ramet/train/loop/update_group.h>
#include <ramet/train/run/loading.h>
#include <ramet/train/types/optimizers.h>

namespace ramet::train {

std::vector<UpdateGroup> UpdateGroup::all_of(const RunModules& modules, const Json& config,
                                             Communicator& replicas,
                                             const std::optional<optim::ShardingOptions>& sharding) {
  std::vector<UpdateGroup> groups;
  groups.push_back({modules, nullptr, config, replicas, sharding});
  for (const RunModules::Member& member : modules.members()) {
    if (member.optimizer) groups.push_back({modules, &member, config, replicas, sharding});
  }
  return groups;
}

UpdateGroup::UpdateGroup(const RunModules& modules, const RunModules::Member* own, const Json& config,
                         Communicator& replicas, const std::optional<optim::ShardingOptions>& sharding)
    : name_(own != nullptr ? own->name : ""),
      prefix_(own != nullptr ? own->path() + '.' : ""),
      shards_gradients_(sharding && sharding->shard_gradients) {
  const RunModules part =
      modules.part(/*with_model=*/own == nullptr, [own](const RunModules::Member& member) {
        return own != nullptr ? &member == own : !member.optimizer && !member.is_constant;
      });
  std::vector<nn::NamedModule> owners;
  if (own == nullptr) owners.push_back({"", &modules.model()});
  for (const RunModules::Member& member : part.members())
    owners.push_back({member.path(), member.module.get()});
  optimizer_ = make_optimizer(own != nullptr ? *own->optimizer : config["optimizer"], owners);
  if (const Json* norm = config["train"].find("clip_grad_norm"))
    optimizer_->set_max_grad_norm(norm->number());
  trainable_ = part.parameters();
  std::erase_if(trainable_, std::not_fn(&Tensor::requires_grad));
  if (sharding) {
    sharded_ = std::make_unique<optim::ShardedOptimizer>(*optimizer_, replicas, *sharding);
  } else if (replicas.size() > 1) {
    reducer_ = std::make_unique<nn::GradientReducer>(part, replicas);
  }
}

std::vector<Tensor> UpdateGroup::leaves() const {
  std::vector<Tensor> leaves = trainable_;
  if (!sharded_) return leaves;
  for (const detail::Shards::Layout& layout : sharded_->shards().layouts()) {
    if (layout.own.defined() && !layout.is_whole()) leaves.push_back(layout.own);
  }
  return leaves;
}

int64_t UpdateGroup::gradient_bytes(size_t own_parts) const {
  int64_t bytes = 0;
  if (shards_gradients_ || (sharded_ && own_parts == 1)) {
    for (const detail::Shards::Layout& layout : sharded_->shards().layouts())
      bytes += layout.own.defined() ? layout.own.nbytes() : 0;
  } else {
    for (const Tensor& parameter : trainable_) bytes += parameter.nbytes();
  }
  return bytes;
}

void UpdateGroup::sum_gradients(int64_t parts, size_t own_parts, const Tensor& gradient,
                                const std::function<Tensor(size_t)>& forward) {
  size_t done = 0;
  const auto run_next = [&](int64_t /*part*/) {
    const Tensor loss = forward(done++);
    if (reducer_ && done == own_parts) return reducer_->backward(loss, gradient);
    // Another part's samples may be the only ones that reach a parameter. A dry run reports a loss that
    // reaches none.
    if (loss.requires_grad() || loss.is_meta() || (!reducer_ && !sharded_)) loss.backward(gradient);
  };
  if (sharded_) return sharded_->sum_gradients(parts, run_next);
  while (done < own_parts) run_next(0);
}

void UpdateGroup::step(const optim::Schedule& schedule, int64_t step) {
  if (sharded_) return sharded_->step(schedule, step);
  optimizer_->step(schedule, step);
  optimizer_->zero_grad();
}

void UpdateGroup::load_state(const NamedTensors& state) {
  load_in_pieces(*optimizer_, sharded_ ? sharded_->own_share_of(state) : state);
}

void UpdateGroup::take_gradients(bool on) const {
  for (const Tensor& parameter : trainable_) parameter.set_requires_grad(on);
}

}  // namespace ramet::train
