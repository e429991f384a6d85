#include <ramet/core/check.h>
#include <ramet/core/distributed/packing.h>
#include <ramet/core/guards.h>
#include <ramet/core/ops/factories.h>
#include <ramet/optim/clip_factor.h>
#include <ramet/optim/gradient_exchange.h>
#include <ramet/optim/optimizer_impl.h>

#include <map>
#include <utility>

namespace ramet::optim {
namespace {

using detail::Shards;

/// What the first owner of a parameter says of one tensor of its state.
struct Note {
  size_t parameter;
  DType dtype;
  Dims sizes;
  /// The count of steps is no tensor on a device, so it travels here. It is -1 for any other.
  int64_t steps;
};

/// The identity and the version of each of this replica's gradients.
std::vector<std::pair<const void*, uint64_t>> marks_of_gradients(const Shards& shards) {
  std::vector<std::pair<const void*, uint64_t>> marks;
  for (const Shards::Layout& layout : shards.layouts()) {
    for (const Tensor& leaf : {layout.parameter, layout.own}) {
      if (const Tensor gradient = leaf.defined() ? leaf.grad() : Tensor(); gradient.defined())
        marks.emplace_back(gradient.id(), gradient.version());
    }
  }
  return marks;
}

}  // namespace

ShardedOptimizer::ShardedOptimizer(Optimizer& optimizer, Communicator& communicator,
                                   const ShardingOptions& options)
    : optimizer_(optimizer) {
  Optimizer::Impl& impl = *optimizer.impl_;
  RAMET_CHECK(!impl.is_sharded && optimizer.state_dict().empty(),
              "ShardedOptimizer: the optimizer must be new; load a state through the ShardedOptimizer");
  NamedTensors parameters;
  std::vector<bool> can_cut;
  for (const ParameterState& state : impl.states) {
    can_cut.push_back(optimizer.state_layout(impl.group_of(parameters.size())).rule == nullptr);
    parameters.push_back({state.name(), state.parameter()});
  }
  shards_ = std::make_unique<Shards>(parameters, can_cut, communicator, options.simulated_replicas);
  exchange_ = std::make_unique<detail::GradientExchange>(*shards_, options);
  for (size_t i = 0; const Shards::Layout& layout : shards_->layouts()) {
    impl.states[i] = {parameters[i].name, layout.own.defined() ? layout.own : layout.parameter.detach()};
    ++i;
  }
  impl.is_sharded = true;
}

ShardedOptimizer::~ShardedOptimizer() = default;

void ShardedOptimizer::sum_gradients(int64_t parts, const std::function<void(int64_t)>& backward) {
  exchange_->run(parts, backward);
  sums_ = marks_of_gradients(*shards_);
}

void ShardedOptimizer::step() {
  step([](double lr, int64_t /*step*/) { return lr; }, 0);
}

void ShardedOptimizer::step(const Schedule& schedule, int64_t step_index) {
  const auto sums = std::exchange(sums_, {});
  RAMET_CHECK(sums.empty() || sums == marks_of_gradients(*shards_),
              "ShardedOptimizer: a gradient has changed since sum_gradients, but each replica sees only its "
              "share; to clip, use the optimizer's set_max_grad_norm");
  const NoGradGuard no_grad;
  optimizer_.step_clipped_by(schedule, step_index,
                             [this](double max_norm) { return factor_for(exchange_->norm(), max_norm); });
  for (const Shards::Layout& layout : shards_->layouts()) {
    if (layout.own.defined()) layout.own.set_grad({});
  }
  shards_->share_weights();
}

NamedTensors ShardedOptimizer::describe_state() {
  const Optimizer::Impl& impl = *optimizer_.impl_;
  std::map<std::string, Tensor> own;
  std::string notes;
  for (size_t i = 0; i < impl.states.size(); ++i) {
    const Shards::Layout& layout = shards_->layouts()[i];
    if (!layout.own.defined()) continue;
    NamedTensors state;
    impl.states[i].save(optimizer_.state_layout(impl.group_of(i)), state);
    for (const auto& [name, tensor] : state) {
      own[name] = tensor;
      if (layout.slices.front().owner != shards_->rank()) continue;
      const bool is_count = !tensor.is_floating_point();
      const Dims sizes = is_count || layout.is_whole() ? tensor.sizes() : layout.parameter.sizes();
      notes += distributed::pack(Note{i, tensor.dtype(), sizes, is_count ? tensor.item<int64_t>() : -1}) +
               distributed::pack_text(name);
    }
  }
  std::multimap<size_t, std::pair<Note, std::string>> in_order;
  for (std::string_view message :
       shards_->communicator().exchange(notes, "the list of the optimizer's state")) {
    while (!message.empty()) {
      const auto note = distributed::take<Note>(message);
      in_order.emplace(note.parameter, std::pair(note, std::string(distributed::take_text(message))));
    }
  }
  NamedTensors described;
  entries_.clear();
  for (const auto& [parameter, entry] : in_order) {
    const auto& [note, name] = entry;
    described.push_back({name, empty(note.sizes, {note.dtype, kMeta})});
    entries_.push_back(
        {parameter, described.back().tensor, note.steps >= 0 ? full({}, note.steps, kCPU) : own[name]});
  }
  return described;
}

Tensor ShardedOptimizer::gather_state(size_t entry) {
  const auto& [parameter, description, own] = entries_.at(entry);
  if (description.is_floating_point()) return shards_->gather(parameter, own, description);
  return shards_->rank() == 0 ? own : Tensor();
}

NamedTensors ShardedOptimizer::state_dict() {
  NamedTensors state = describe_state();
  for (size_t i = 0; i < state.size(); ++i) state[i].tensor = gather_state(i);
  // A replica whose sum was cut short would have sent arbitrary values.
  shards_->communicator().synchronize();
  return shards_->rank() == 0 ? state : NamedTensors();
}

NamedTensors ShardedOptimizer::own_share_of(const NamedTensors& state) const {
  std::map<std::string_view, size_t> by_name;
  for (const ParameterState& each : optimizer_.impl_->states) by_name.emplace(each.name(), by_name.size());
  NamedTensors share;
  for (const auto& [name, tensor] : state) {
    auto found = by_name.end();
    for (size_t dot = name.rfind('.'); found == by_name.end() && dot != std::string::npos && dot > 0;
         dot = name.rfind('.', dot - 1))
      found = by_name.find(std::string_view(name).substr(0, dot));
    // The optimizer reports an entry that is unknown or misshapen.
    if (found == by_name.end()) {
      share.push_back({name, tensor});
    } else if (const Shards::Layout& layout = shards_->layouts()[found->second]; layout.own.defined()) {
      share.push_back({name, tensor.sizes() == layout.parameter.sizes()
                                 ? shards_->own_view(found->second, tensor)
                                 : tensor});
    }
  }
  return share;
}

}  // namespace ramet::optim
