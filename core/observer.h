#pragma once

#include <ramet/core/guards.h>
#include <ramet/core/tensor.h>

#include <span>
#include <string_view>
#include <variant>

namespace ramet {

struct OpAttribute {
  std::string_view name;
  std::variant<Scalar, Dims, std::string_view> value;
};

/// One call of a public op. It is valid only during the observer's callback.
struct OpCall {
  std::string_view name;
  std::span<const Operand> inputs;  ///< An absent optional input is an undefined tensor.
  std::span<const OpAttribute> attributes;
};

/// Sees every public op that its thread calls, but not the ops from which that op is built.
class OpObserver {
 public:
  virtual ~OpObserver() = default;
  virtual void before(const OpCall& /*call*/) {}
  /// Not called when the op throws.
  virtual void after(const OpCall& call, std::span<const Tensor> outputs) = 0;
};

class OpObserverGuard : detail::ScopedValue<OpObserver*> {
 public:
  explicit OpObserverGuard(OpObserver& observer);
};

}  // namespace ramet
