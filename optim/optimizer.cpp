#include <ramet/core/glob.h>
#include <ramet/core/guards.h>
#include <ramet/core/message_text.h>
#include <ramet/optim/clip_factor.h>
#include <ramet/optim/optimizer_impl.h>
#include <ramet/optim/option_checks.h>

#include <algorithm>
#include <unordered_set>

namespace ramet::optim {

Optimizer::Optimizer(const NamedTensors& parameters) : impl_(std::make_unique<Impl>()) {
  RAMET_CHECK(!parameters.empty(),
              "optimizer: there are no parameters; does the model's fields() name them?");
  std::unordered_set<const void*> tensors;
  std::unordered_set<std::string_view> names;
  for (const auto& [name, tensor] : parameters) {
    RAMET_CHECK(tensor.defined() && tensor.is_leaf() && tensor.is_floating_point() && !tensor.is_sparse(),
                "optimizer: {} must be a dense floating-point leaf tensor", name);
    if (!tensors.insert(tensor.id()).second) continue;
    RAMET_CHECK(names.insert(name).second, "optimizer: two parameters are named {}", name);
    impl_->groups[0].members.push_back(impl_->states.size());
    impl_->parameters.push_back(tensor);
    impl_->states.emplace_back(name, tensor);
  }
}

Optimizer::~Optimizer() = default;
Optimizer::Optimizer(Optimizer&&) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&&) noexcept = default;

const std::vector<Tensor>& Optimizer::parameters() const { return impl_->parameters; }

detail::StateLayout Optimizer::state_layout(size_t group) const {
  return {.names = {}, .rule = update_rule(group)};
}

void Optimizer::split_group(std::string_view pattern) {
  const auto fits = [&](const ParameterState& state) { return glob_match(pattern, state.name()); };
  if (std::ranges::none_of(impl_->states, fits)) {
    fail<InputError>(R"("{}" matches no parameter; the names look like "{}")", pattern,
                     impl_->states[0].name());
  }
  std::vector<size_t> taken;
  std::vector<size_t> left;
  for (const size_t member : impl_->groups[0].members)
    (fits(impl_->states[member]) ? taken : left).push_back(member);
  impl_->groups[0].members = std::move(left);
  impl_->groups.push_back({.members = std::move(taken)});
}

void Optimizer::set_max_grad_norm(std::optional<double> max_norm) {
  OptionChecks{"optimizer"}.non_negative("max_grad_norm", max_norm.value_or(0));
  impl_->max_grad_norm = max_norm;
}

void Optimizer::step() {
  step([](double lr, int64_t /*step*/) { return lr; }, 0);
}

void Optimizer::step(const Schedule& schedule, int64_t step_index) {
  RAMET_CHECK(!impl_->is_sharded, "optimizer: it is sharded, so call the step of its ShardedOptimizer");
  step_clipped_by(schedule, step_index,
                  [this](double max_norm) { return clip_factor(impl_->parameters, max_norm); });
}

void Optimizer::step_clipped_by(const Schedule& schedule, int64_t step_index,
                                const std::function<Tensor(double)>& factor) {
  const NoGradGuard no_grad;
  // A bad option must not leave the model half updated.
  for (size_t index = 0; index < impl_->groups.size(); ++index) {
    Impl::Group& group = impl_->groups[index];
    group.layout = state_layout(index);
    group.lr = schedule(base_lr(index), step_index);
    OptionChecks{"optimizer"}.non_negative("the schedule's learning rate", group.lr);
    if (!group.layout.rule) continue;
    for (const size_t member : group.members) {
      if (impl_->states[member].needs_update()) impl_->states[member].fit_declared_state(*group.layout.rule);
    }
  }

  const Tensor scale = impl_->max_grad_norm ? factor(*impl_->max_grad_norm) : Tensor();
  std::vector<ParameterState*>& waiting = impl_->waiting;
  for (size_t index = 0; index < impl_->groups.size(); ++index) {
    const Impl::Group& group = impl_->groups[index];
    waiting.clear();
    for (const size_t member : group.members) {
      if (impl_->states[member].needs_update()) waiting.push_back(&impl_->states[member]);
    }
    if (group.layout.rule) {
      for (ParameterState* state : waiting) state->update(*group.layout.rule, group.lr, scale);
    } else {
      while (!waiting.empty()) update_one_device(index, scale);
    }
  }
}

void Optimizer::update_one_device(size_t group, const Tensor& gradient_scale) {
  std::vector<ParameterState*>& waiting = impl_->waiting;
  detail::UpdateBatch& batch = impl_->batch;
  batch.device = waiting.front()->parameter().device();
  const auto is_there = [&](const ParameterState* state) {
    return state->parameter().device() == batch.device;
  };

  const Tensor scale = gradient_scale.defined() ? gradient_scale.to(batch.device) : Tensor();
  batch.tensors.clear();
  for (ParameterState* state : waiting) {
    if (is_there(state))
      batch.tensors.emplace_back(state->begin_update(impl_->groups[group].layout)).gradient_scale = scale;
  }
  update(group, impl_->groups[group].lr, batch);
  auto operands = batch.tensors.begin();
  for (ParameterState* state : waiting) {
    if (is_there(state)) state->end_update(*operands++);
  }
  batch.tensors.clear();  // Lets go of the gradients.
  std::erase_if(waiting, is_there);
}

void Optimizer::zero_grad() {
  for (const Tensor& parameter : impl_->parameters) parameter.set_grad({});
}

NamedTensors Optimizer::state_dict() const {
  NamedTensors state;
  for (size_t member = 0; member < impl_->states.size(); ++member) {
    impl_->states[member].save(state_layout(impl_->group_of(member)), state);
  }
  return state;
}

void Optimizer::load_state_dict(const NamedTensors& state) {
  const NoGradGuard no_grad;
  SavedState saved;
  for (const auto& [name, tensor] : state) saved.entries.emplace(name, tensor);

  std::vector<ParameterState> restored;
  restored.reserve(impl_->states.size());
  for (size_t member = 0; member < impl_->states.size(); ++member) {
    restored.push_back(impl_->states[member].restored(state_layout(impl_->group_of(member)), saved));
  }
  for (const NamedTensor& entry : state) {
    if (saved.entries.contains(entry.name)) saved.problems.push_back(entry.name + " is unexpected");
  }
  if (!saved.problems.empty()) {
    fail<InputError>("the state does not fit the optimizer:\n  {}", first_few(saved.problems, "\n  "));
  }
  impl_->states = std::move(restored);
}

}  // namespace ramet::optim
