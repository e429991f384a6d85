#pragma once

// A function as a module, and a module as a function of its tensors.

#include <ramet/nn/child.h>

#include <functional>

namespace ramet::detail {

/// A function from one tensor to one tensor. Modules, and handles to them, can be called too but do not
/// count.
template <class F>
concept TensorFunction =
    !GivesModule<F, nn::Module> && std::same_as<std::unwrap_ref_decay_t<F>, std::decay_t<F>> &&
    std::is_copy_constructible_v<std::decay_t<F>> &&
    std::is_invocable_r_v<Tensor, std::decay_t<F>&, const Tensor&>;

/// A constant expression can make an object from bytes only if there is no pointer and no reference in it.
template <class F>
concept HoldsOnlyNumbers = std::is_pointer_v<F> || std::is_empty_v<F> || requires {
  typename std::bool_constant<(static_cast<void>(std::bit_cast<F>(std::array<char, sizeof(F)>{})), true)>;
};

/// Makes a tree hold other tensors for a scope.
class [[nodiscard]] ReplacedTensors {
 public:
  ReplacedTensors(nn::Module& root, const NamedTensors& replacements);
  ~ReplacedTensors();
  ReplacedTensors(const ReplacedTensors&) = delete;
  ReplacedTensors& operator=(const ReplacedTensors&) = delete;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ramet::detail

namespace ramet::nn {

/// A lambda or a function as a module; a `Sequential` wraps its own. `clone` refuses it if it captures
/// anything but numbers by value, since the copy would go on using what belongs to the source.
class Functional : public Cloneable<Functional> {
 public:
  /// This one picks from overloads: `Functional(tanh)`.
  explicit Functional(Tensor (*function)(const Tensor&)) : function_(function) {}
  template <class F>
    requires(!std::is_base_of_v<Module, std::decay_t<F>>) && detail::TensorFunction<F>
  explicit Functional(F function)
      : function_(std::move(function)), is_self_contained_(detail::HoldsOnlyNumbers<F>) {}

  Tensor forward(const Tensor& input) const { return function_(input); }

  /// Whether the function captures nothing but numbers.
  bool is_self_contained() const { return is_self_contained_; }

 private:
  std::function<Tensor(const Tensor&)> function_;
  bool is_self_contained_ = true;
};

/// Calls `module` with `replacements` in place of the parameters and buffers of those names. They are used as
/// they are, so gradients flow to them and to what they came from. One name of a tied tensor is enough. The
/// module has its own tensors back afterwards, and no other thread may use it meanwhile.
template <std::derived_from<Module> T, class... Args>
auto functional_call(T& module, const NamedTensors& replacements, Args&&... args) {
  static_assert(!std::is_const_v<T>,
                "functional_call changes the module for a while, so it must not be const");
  const detail::ReplacedTensors replaced(module, replacements);
  if constexpr (std::is_same_v<T, Module>) {
    return module(std::forward<Args>(args)...);
  } else {
    const detail::ModuleCall call(&module);
    return call_forward(module, std::forward<Args>(args)...);
  }
}

template <class T, class... Args>
auto functional_call(const Child<T>& module, const NamedTensors& replacements, Args&&... args) {
  return functional_call(*module, replacements, std::forward<Args>(args)...);
}

}  // namespace ramet::nn
