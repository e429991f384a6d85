#include <ramet/core/fusion/defer.h>
#include <ramet/core/fusion/patterns.h>
#include <ramet/core/fusion/scope.h>
#include <ramet/core/fusion/tape.h>
#include <ramet/core/op.h>
#include <ramet/core/packed_samples.h>
#include <ramet/core/profile/recorder.h>
#include <ramet/core/random/random_tape.h>
#include <ramet/core/runtime/allocator.h>
#include <ramet/core/strides.h>
#include <ramet/core/tensor_handle.h>

#include <algorithm>

namespace ramet {
namespace fusion {
namespace {

using detail::handle_of;
using detail::ScopedValue;
using detail::TensorImpl;

constinit thread_local Tape* current_tape = nullptr;
constinit thread_local Tape* tape_outside_ops = nullptr;

// Waiting calls keep their inputs alive, which a long loop must not pile up.
constexpr size_t kMostCalls = 4096;
constexpr int64_t kLargeInputBytes = int64_t{64} << 10;
constexpr int64_t kMostHeldBytes = int64_t{256} << 20;
constexpr int64_t kAlwaysHeld = 4;

/// Where the results of abandoned calls point.
Tape* abandoned() {
  static auto* tape = new Tape();  // Outlives every static tensor.
  return tape;
}

/// It has the layout of `like`, and nothing else.
Tensor with_layout_of(const Tensor& like, Device device) {
  auto impl = std::make_shared<TensorImpl>();
  impl->sizes = like.sizes();
  impl->strides = like.strides();
  impl->offset = like.storage_offset();
  impl->numel = like.numel();
  impl->dtype = like.dtype();
  impl->device = device;
  return Tensor(std::move(impl));
}

Tensor stand_in_for(const Tensor& input) {
  Tensor tensor = with_layout_of(input, kMeta);
  tensor.impl().storage = std::make_shared<detail::Storage>(nullptr, 0, nullptr);
  tensor.impl().version = std::make_shared<detail::VersionCounter>();
  return tensor;
}

bool have_one_layout(const Tensor& a, const Tensor& b) {
  return a.sizes() == b.sizes() && a.dtype() == b.dtype() && a.storage_offset() == b.storage_offset() &&
         same_strides(a.sizes(), a.strides(), b.strides());
}

/// Writing to a result that backward needs is an error, with a tape too.
bool forgets_result(const Call& call) {
  constexpr std::array<std::string_view, 11> kOps = {"add",    "batch_norm", "conv1d", "conv2d",
                                                     "div",    "dropout",    "linear", "masked_fill",
                                                     "matmul", "mul",        "sub"};
  return std::ranges::find(kOps, call.name) != kOps.end();
}

/// Makes `promised` the tensor that `result` is. Another thread may be reading its layout.
void fulfil(const Tensor& promised, Tensor result) {
  // The calls after it were rehearsed with the promised layout.
  if (!have_one_layout(promised, result))
    result = empty_strided(promised.sizes(), promised.strides(), promised.options()).copy_(result);
  const TensorImpl& from = result.impl();
  TensorImpl& to = *handle_of(promised);
  to.storage = from.storage;
  to.is_view = from.is_view;
  to.history_seen = from.history_seen;
  to.version = from.version;
  to.autograd = from.autograd;
  to.base = from.base;
  if (to.requires_grad != from.requires_grad) to.requires_grad = from.requires_grad;
  to.tape.store(nullptr, std::memory_order_release);
}

}  // namespace

const Value* Tape::find(const Tensor& tensor) const {
  const auto found = values_.find(tensor.id());
  return found != values_.end() ? &found->second : nullptr;
}

bool Tape::can_wait(const Call& call) const {
  if (call.inputs.empty() || !is_grad_enabled() || is_observed() || PackedSamples::current() != nullptr ||
      distributed::batch_norm_group() != batch_norm_group_)
    return false;
  return std::ranges::all_of(call.inputs, [&](const Tensor* input) {
    if (input->device() != call.inputs.front()->device() || input->is_sparse()) return false;
    if (find(*input) != nullptr) return true;
    // Memory that the program can reach may be changed or freed with no op to tell of it.
    const std::shared_ptr<detail::Storage>& storage = handle_of(*input)->storage;
    return storage && !storage->is_borrowed() && !exposed_.contains(storage);
  });
}

bool Tape::holds_much_memory() const {
  int64_t count = 0;
  int64_t bytes = 0;
  for (const Tensor* input : large_inputs_) {
    if (handle_of(*input).use_count() > 1) continue;
    ++count;
    bytes += input->nbytes();
  }
  return calls_.size() >= kMostCalls || (count > kAlwaysHeld && bytes > kMostHeldBytes);
}

std::optional<std::vector<Tensor>> Tape::rehearse(Call& call, const std::vector<Tensor>& stand_ins) {
  const ScopedValue<Tape*> no_tape(current_tape, nullptr);
  const ScopedValue<Tape*> no_recording(tape_outside_ops, nullptr);
  const profile::PauseGuard not_profiled;
  const NoGradGuard no_grad;
  // The random numbers are those of this moment, whenever the op runs.
  const RandomTapeGuard noting(call.draws, call.inputs.front()->device());
  std::vector<Tensor> others = stand_ins;
  const auto exchange = [&] {
    for (size_t i = 0; i < others.size(); ++i) std::swap(*call.inputs[i], others[i]);
  };
  std::optional<std::vector<Tensor>> results;
  exchange();
  try {
    results = call.run();
  } catch (const Error&) {
    // The op now runs at once, and gives the error in its place and with the real devices.
    results.reset();
  }
  exchange();
  return results;
}

std::optional<std::vector<Tensor>> Tape::take(std::unique_ptr<Call> call) {
  const std::scoped_lock lock(mutex_);
  const auto is_worth_waiting = [&] {
    return std::ranges::any_of(call->inputs, [&](const Tensor* input) { return find(*input) != nullptr; }) ||
           may_start_pattern(*call);
  };
  if (!is_worth_waiting() || !can_wait(*call)) return std::nullopt;
  if (holds_much_memory()) run();
  for (const Tensor* input : call->inputs) run_if_updated(*input);
  if (!is_worth_waiting()) return std::nullopt;

  std::vector<Tensor> stand_ins;
  stand_ins.reserve(call->inputs.size());
  for (const Tensor* input : call->inputs) stand_ins.push_back(stand_in_for(*input));
  const std::optional<std::vector<Tensor>> layouts = rehearse(*call, stand_ins);
  if (!layouts || layouts->empty()) return std::nullopt;
  if (layouts->front().is_same(stand_ins.front())) return std::vector{*call->inputs.front()};
  call->is_view = layouts->front().is_alias_of(stand_ins.front());
  return append(std::move(call), *layouts);
}

std::vector<Tensor> Tape::append(std::unique_ptr<Call> call, const std::vector<Tensor>& layouts) {
  call->position = calls_.size();
  call->autocast = is_autocast_enabled();
  call->layer = profile::current_layer();
  bool requires_grad = false;
  for (const Tensor* input : call->inputs) {
    requires_grad = requires_grad || input->requires_grad();
    if (const auto found = values_.find(input->id()); found != values_.end()) {
      found->second.consumers.push_back(call.get());
    } else if (input->nbytes() >= kLargeInputBytes) {
      large_inputs_.push_back(input);
    }
  }
  for (const Tensor* tensor : call->updated) updated_.insert(handle_of(*tensor)->storage.get());

  std::vector<Tensor> results;
  for (const Tensor& layout : layouts) {
    const Tensor& result = results.emplace_back(with_layout_of(layout, call->inputs.front()->device()));
    handle_of(result)->requires_grad = requires_grad && result.is_floating_point();
    handle_of(result)->tape = this;
    call->results.push_back(&values_.emplace(result.id(), Value{result, call.get()}).first->second);
  }
  calls_.push_back(std::move(call));
  return results;
}

bool Tape::take_write(std::unique_ptr<Call> call, const Tensor& self) {
  const std::scoped_lock lock(mutex_);
  const Value* target = find(self);
  // Nothing else may have seen the old value, or share its memory.
  if (target == nullptr || !forgets_result(*target->producer) || !target->consumers.empty()) return false;
  const std::optional<std::vector<Tensor>> results = take(std::move(call));
  if (!results || find(self) == nullptr || !have_one_layout(self, results->front())) return false;

  // The two tensors change places, so that `self` is the result.
  const Tensor& other = results->front();
  auto old_value = values_.extract(self.id());
  auto new_value = values_.extract(other.id());
  std::swap(old_value.key(), new_value.key());
  std::swap(old_value.mapped().tensor, new_value.mapped().tensor);
  std::swap(handle_of(self)->requires_grad, handle_of(other)->requires_grad);
  for (Tensor* input : new_value.mapped().producer->inputs) {
    if (input->is_same(self)) *input = other;
  }
  values_.insert(std::move(old_value));
  values_.insert(std::move(new_value));
  return true;
}

void Tape::run_if_updated(const Tensor& tensor) {
  const std::scoped_lock lock(mutex_);
  const detail::Storage* storage = handle_of(tensor)->storage.get();
  if (storage != nullptr && updated_.contains(storage)) run();
}

void Tape::run_if_read(const Tensor& tensor) {
  const std::scoped_lock lock(mutex_);
  const detail::Storage* storage = tensor.impl().storage.get();
  const auto reads = [&](const std::unique_ptr<Call>& call) {
    return std::ranges::any_of(
        call->inputs, [&](const Tensor* input) { return handle_of(*input)->storage.get() == storage; });
  };
  // A sparse tensor's memory is that of its parts, and borrowed memory may be any tensor's.
  if (storage == nullptr || storage->is_borrowed() || std::ranges::any_of(calls_, reads)) run();
}

void Tape::expose(const Tensor& tensor) {
  run_if_read(tensor);
  exposed_.emplace(tensor.impl().storage);
}

void Tape::run() {
  const std::scoped_lock lock(mutex_);
  if (calls_.empty()) return;
  RAMET_CHECK(!is_running_, "a fused op has read a tensor that is not computed yet");
  const ScopedValue<bool> running(is_running_, true);
  const ScopedValue<Tape*> no_tape(current_tape, nullptr);
  const ScopedValue<Tape*> no_recording(tape_outside_ops, nullptr);
  const ScopedValue<const distributed::BatchNormGroup*> group(distributed::batch_norm_group(),
                                                              batch_norm_group_);
  const PackedSamples::Guard unpacked(nullptr);
  const GradModeGuard grad_mode(true);
  for (auto& [id, value] : values_)
    value.is_hidden = handle_of(value.tensor).use_count() == 1 + std::ssize(value.consumers);

  try {
    std::vector<std::shared_ptr<const Fusion>> fusions = find_fusions(*this);
    for (size_t position = 0; position < calls_.size(); ++position) {
      const std::shared_ptr<const Fusion> fusion = std::move(fusions[position]);
      const Call& call = *calls_[position];
      if (fusion && fusion->parts.back() != &call) continue;
      run_call(call, fusion.get());
      // Each input is freed after its last use, as it would be without a tape.
      for (const Call* part : fusion ? fusion->parts : std::vector{&call}) forget(part->position);
    }
  } catch (...) {
    abandon();
    throw;
  }
  abandon();
}

void Tape::run_call(const Call& call, const Fusion* fusion) {
  const std::vector<const Call*> parts = fusion != nullptr ? fusion->parts : std::vector{&call};
  const profile::Span span(profile::is_on() && fusion != nullptr ? fusion->name() : "", parts.front()->layer);
  const AutocastGuard autocast(call.autocast);
  std::vector<RandomStream> draws;
  for (const Call* part : parts) draws.insert(draws.end(), part->draws.begin(), part->draws.end());
  const RandomTapeGuard same_draws(draws, RandomTapeGuard::Mode::Replay);

  std::vector<Tensor> results = fusion != nullptr ? fusion->run() : call.run();
  const std::vector<const Value*> promised =
      fusion != nullptr ? fusion->results
                        : std::vector<const Value*>(call.results.begin(), call.results.end());
  for (size_t i = 0; i < promised.size(); ++i) {
    if (fusion != nullptr && promised[i] == fusion->narrowed)
      handle_of(promised[i]->tensor)->dtype = results[i].dtype();
    fulfil(promised[i]->tensor, std::move(results[i]));
  }
}

void Tape::forget(size_t position) {
  for (const Value* value : calls_[position]->results) values_.erase(value->tensor.id());
  calls_[position].reset();
}

void Tape::abandon() {
  for (const auto& [id, value] : values_) {
    if (handle_of(value.tensor)->tape == this) handle_of(value.tensor)->tape = abandoned();
  }
  values_.clear();
  calls_.clear();
  updated_.clear();
  large_inputs_.clear();
}

std::optional<std::vector<Tensor>> offer(Tape& tape, std::unique_ptr<Call> call) {
  return tape.take(std::move(call));
}

bool offer_write(Tape& tape, std::unique_ptr<Call> call, const Tensor& self) {
  return tape.take_write(std::move(call), self);
}

Tape*& recording_tape() { return tape_outside_ops; }

void run_deferred() {
  if (current_tape != nullptr) current_tape->run();
}

void before_write(const Tensor& tensor) {
  if (current_tape != nullptr) current_tape->run_if_read(tensor);
}

void before_read(Tape& tape, const Tensor& input) { tape.run_if_updated(input); }
void before_pointer(Tape& tape, const Tensor& tensor) { tape.expose(tensor); }

EagerGuard::EagerGuard()
    : current_((run_deferred(), current_tape), nullptr), recording_(tape_outside_ops, nullptr) {}

void run_fused(const std::function<void()>& forward) {
  run_deferred();
  Tape tape;
  const ScopedValue<Tape*> current(current_tape, &tape);
  const ScopedValue<Tape*> recording(tape_outside_ops, &tape);
  forward();
  tape.run();
}

}  // namespace fusion

void Tensor::compute() const {
  if (fusion::Tape* tape = impl_->tape) tape->run();
  RAMET_CHECK(impl_->tape == nullptr, "the tensor was never computed, since its forward ended in an error");
}

}  // namespace ramet
