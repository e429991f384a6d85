#pragma once

// A call of an op that has not run yet.

#include <ramet/core/kernels/random.h>
#include <ramet/core/ops/attention.h>
#include <ramet/core/ops/batch_norm.h>
#include <ramet/core/ops/feed_forward.h>

#include <functional>
#include <tuple>

namespace ramet::fusion {

struct Call;

/// A result of a call.
struct Value {
  Tensor tensor;
  Call* producer = nullptr;
  /// In order, with an entry for each argument that it is.
  std::vector<Call*> consumers = {};
  /// Only calls have its handle, so no program can read it or ask for its gradient.
  bool is_hidden = false;
};

struct Call {
  Call() = default;
  virtual ~Call() = default;
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  /// Calls the op on the present `inputs`.
  virtual std::vector<Tensor> run() const = 0;

  std::string_view name;
  /// The tensors among the arguments, and those of them that the op may update.
  std::vector<Tensor*> inputs;
  std::vector<const Tensor*> updated;
  /// No other call may be moved past it.
  bool keeps_place = false;

  size_t position = 0;
  std::vector<Value*> results;
  bool is_view = false;
  bool autocast = false;
  std::vector<RandomStream> draws;
  const void* layer = nullptr;  // For a profile.
};

/// An `Operand` that owns its tensor.
struct HeldOperand {
  HeldOperand(const Operand& operand)
      : tensor(operand.tensor() != nullptr ? *operand.tensor() : Tensor()),
        number(operand.number()),
        is_number(operand.tensor() == nullptr) {}
  operator Operand() const { return is_number ? Operand(number) : Operand(tensor); }

  Tensor tensor;
  Scalar number;
  bool is_number;
};

template <class Argument>
using Held = std::conditional_t<std::is_same_v<Argument, Operand>, HeldOperand, Argument>;

// An argument that holds tensors needs an overload, or it does not compile.
template <class Argument>
  requires std::is_trivially_copyable_v<Argument>
void list_tensors(Call& /*call*/, Argument& /*argument*/) {}
inline void list_tensors(Call& /*call*/, std::vector<int64_t>& /*sizes*/) {}
void list_tensors(Call& call, Tensor& tensor);
void list_tensors(Call& call, std::vector<Tensor>& tensors);
void list_tensors(Call& call, HeldOperand& operand);
void list_tensors(Call& call, AttentionOptions& options);
void list_tensors(Call& call, BatchNormTensors& tensors);
void list_tensors(Call& call, AfterBatchNorm& after);
void list_tensors(Call& call, std::vector<FeedForwardLayer>& layers);

template <class... Arguments>
struct CallWith : Call {
  explicit CallWith(const Arguments&... given) : arguments(given...) {
    std::apply([this](auto&... each) { (list_tensors(*this, each), ...); }, arguments);
  }

  std::tuple<Held<Arguments>...> arguments;
};

/// The types must be those that the op gives to `defer`.
template <class... Arguments>
const std::tuple<Held<Arguments>...>& arguments_of(const Call& call) {
  return dynamic_cast<const CallWith<Arguments...>&>(call).arguments;
}

}  // namespace ramet::fusion
