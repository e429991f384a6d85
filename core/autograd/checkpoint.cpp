// The function's ops record their graph as ever, but hold placeholders for what they save. The second call
// saves the same tensors in the same order, which fills the placeholders; its own graph is thrown away.

#include <ramet/core/autograd/checkpoint.h>
#include <ramet/core/autograd/dropped.h>
#include <ramet/core/autograd/keep_activations.h>
#include <ramet/core/check.h>
#include <ramet/core/fusion/scope.h>
#include <ramet/core/packed_samples.h>
#include <ramet/core/random/random_tape.h>
#include <ramet/core/runtime/allocator.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/core/tensor_making.h>

namespace ramet {
namespace {

using Function = std::function<Tensor(const std::vector<Tensor>&)>;

class Recomputation;

constinit thread_local Recomputation* innermost = nullptr;
constinit thread_local bool recomputing = false;
constinit thread_local bool keeps_activations = false;

}  // namespace

class autograd::DroppedTensor {
 public:
  std::function<void()> recompute;
  Dims sizes;
  DType dtype;
  Tensor tensor;
};

namespace {

void check_repeats(bool condition) {
  RAMET_CHECK(condition, "checkpoint: in backward, the function ran other ops than in forward");
}

class Recomputation : public std::enable_shared_from_this<Recomputation> {
 public:
  Recomputation(Function function, const std::vector<Tensor>& inputs) : function_(std::move(function)) {
    for (const Tensor& input : inputs) inputs_.push_back({{input, "checkpoint"}, input.requires_grad()});
    if (const PackedSamples* packed = PackedSamples::current()) packed_ = *packed;
  }

  Tensor call_first(const std::vector<Tensor>& inputs) {
    Tensor output = call(inputs, RandomTapeGuard::Mode::Record);
    stage_ = Stage::Dropped;
    return output;
  }

  void call_again() {
    if (stage_ == Stage::Refilled) return;
    RAMET_CHECK(stage_ == Stage::Dropped, "checkpoint: the function cannot run a backward of its own");
    RAMET_CHECK(!keeps_activations,
                "checkpoint: a function from outside a functional_call cannot run again inside it");
    std::vector<Tensor> inputs;
    inputs.reserve(inputs_.size());
    for (const auto& [saved, requires_grad] : inputs_) {
      const Tensor& input = saved.get();
      inputs.push_back(input.defined() ? input.detach().set_requires_grad(requires_grad) : input);
    }
    const GradModeGuard grad_mode(true);
    const AutocastGuard autocast(autocast_);
    const DeviceGuard placement(device_);
    const PackedSamples::Guard packing(packed_ ? &*packed_ : nullptr);
    const detail::ScopedValue<bool> flag(recomputing, true);
    refilled_ = 0;
    call(inputs, RandomTapeGuard::Mode::Replay);
    check_repeats(refilled_ == dropped_.size());
    stage_ = Stage::Refilled;
    inputs_.clear();
  }

  std::shared_ptr<autograd::DroppedTensor> take(const Tensor& tensor) {
    if (stage_ == Stage::FirstCall) {
      auto dropped = std::make_shared<autograd::DroppedTensor>(autograd::DroppedTensor{
          [self = shared_from_this()] { self->call_again(); }, tensor.sizes(), tensor.dtype(), {}});
      dropped_.emplace_back(dropped);
      return dropped;
    }
    check_repeats(refilled_ < dropped_.size());
    if (const auto dropped = dropped_[refilled_++].lock()) {
      check_repeats(tensor.sizes() == dropped->sizes && tensor.dtype() == dropped->dtype);
      dropped->tensor = tensor.detach();
    }
    return nullptr;
  }

 private:
  enum class Stage : uint8_t { FirstCall, Dropped, Refilled };
  struct Input {
    autograd::Saved saved;
    bool requires_grad;
  };

  Tensor call(const std::vector<Tensor>& inputs, RandomTapeGuard::Mode mode) {
    // Both calls must save the same tensors, and a read in only one of them would cut a fused chain.
    const fusion::EagerGuard unfused;
    const detail::ScopedValue<Recomputation*> scope(innermost, this);
    const RandomTapeGuard tape(draws_, mode);
    return function_(inputs);
  }

  Function function_;
  std::vector<Input> inputs_;
  bool autocast_ = is_autocast_enabled();
  Device device_ = default_device();
  std::optional<PackedSamples> packed_;
  std::vector<RandomStream> draws_;
  Stage stage_ = Stage::FirstCall;
  // The nodes own them, so each tensor is freed as backward passes it.
  std::vector<std::weak_ptr<autograd::DroppedTensor>> dropped_;
  size_t refilled_ = 0;
};

}  // namespace

std::shared_ptr<autograd::DroppedTensor> autograd::offer_to_drop(const Tensor& tensor) {
  if (innermost != nullptr) return innermost->take(tensor);
  const detail::Storage* storage = tensor.impl().storage.get();
  if (storage == nullptr || !storage->remake || tensor.version() != 0) return nullptr;
  auto dropped = std::make_shared<DroppedTensor>(DroppedTensor{{}, tensor.sizes(), tensor.dtype(), {}});
  dropped->recompute = [self = dropped.get(), remake = storage->remake, strides = tensor.strides(),
                        offset = tensor.storage_offset()] {
    if (!self->tensor.defined()) self->tensor = alias(remake(), self->sizes, strides, offset);
  };
  return dropped;
}

void autograd::remake_instead_of_saving(const Tensor& fresh, std::function<Tensor()> remake) {
  fresh.impl().storage->remake = std::move(remake);
}

const Tensor& autograd::recomputed(const DroppedTensor& dropped) {
  dropped.recompute();
  return dropped.tensor;
}

Tensor checkpoint(Function function, const std::vector<Tensor>& inputs) {
  if (!is_grad_enabled()) return function(inputs);
  if (keeps_activations) {
    warn_once("checkpoint in functional_call",
              "inside functional_call, a checkpoint keeps its activations and so saves no memory");
    return function(inputs);
  }
  const auto recomputation = std::make_shared<Recomputation>(std::move(function), inputs);
  Tensor output = recomputation->call_first(inputs);
  if (output.requires_grad() && !output.is_leaf()) {
    // Waiting for the first op that reads what it saved would do, but that op can differ between replicas,
    // whose collectives must come in one order.
    output.register_hook([weak = std::weak_ptr(recomputation)](const Tensor& /*gradient*/) {
      if (const auto needed = weak.lock()) needed->call_again();
      return Tensor();
    });
  }
  return output;
}

Tensor checkpoint(std::function<Tensor(const Tensor&)> function, const Tensor& input) {
  return checkpoint(
      [unary = std::move(function)](const std::vector<Tensor>& inputs) { return unary(inputs[0]); },
      std::vector{input});
}

autograd::KeepActivationsGuard::KeepActivationsGuard() : ScopedValue(keeps_activations, true) {}

bool is_recomputing() { return recomputing; }

}  // namespace ramet
