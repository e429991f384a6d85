#pragma once

// Calling a module's own `forward` when its class may be a subclass of the one that the caller knows.

#include <ramet/nn/module.h>

#include <array>
#include <bit>

namespace ramet::detail {

template <class T, class Base>
void is_own_cloneable(const nn::Cloneable<T, Base>*);

/// A subclass without a `Cloneable` of its own has no virtual method that tells its `forward`. So whoever
/// still knows its type calls this before holding it as a base.
template <class T>
void remember_class() {
  if constexpr (!requires(const T* module) { is_own_cloneable<T>(module); } && !std::is_abstract_v<T> &&
                !std::is_same_v<T, nn::Module>) {
    [[maybe_unused]] static const bool done =
        (ForwardTable::remember(typeid(T), ForwardTable::of<T, T>()), true);
  }
}

/// Reads the flag that the Itanium C++ ABI keeps in a pointer to a method, and Arm's variant in its other
/// half.
template <class Method>
bool is_virtual(Method method) {
  const auto [address, adjustment] = std::bit_cast<std::array<uintptr_t, 2>>(method);
  return ((address | adjustment) & 1) != 0;
}

[[noreturn]] void throw_no_forward(const nn::Module& module, const std::type_info& base,
                                   const std::type_info& signature);

/// A call of `T::forward` with the parameters `P`. `Method` is that overload, or void if it is not known.
template <class T, class Method, class R, class... P>
struct SubclassCall {
  /// Null if `T::forward` is the one to run.
  static ForwardCall<R, P...> find(const T& module) {
    const ForwardTable* table = ForwardTable::find(module);
    if (const auto call = table != nullptr ? table->call<R, P...>() : nullptr) return call;
    if (table != nullptr && table->has_only_overloads(typeid(OverloadsOf<T>))) return nullptr;
    if constexpr (!std::is_void_v<Method>) {
      if (is_virtual<Method>(&T::forward)) return nullptr;
    }
    if constexpr (!std::is_abstract_v<T>) throw_no_forward(module, typeid(T), typeid(R(P...)));
    return nullptr;
  }

  static R run(ForwardCall<R, P...> call, T& module, P... args) {
    return call(dynamic_cast<void*>(&module), std::forward<P>(args)...);
  }
};

template <class T, class R, class Method, class... Args, size_t... I>
auto call_by_method(std::index_sequence<I...>) {
  using Parts = MethodParts<Method>;
  if constexpr (sizeof...(I) <= Parts::kArity && std::is_same_v<R, typename Parts::Result>) {
    constexpr bool kFits = (std::is_convertible_v<Args, typename Parts::template Parameter<I>> && ...);
    using Call = SubclassCall<T, Method, R, typename Parts::template Parameter<I>...>;
    return std::conditional_t<kFits, TypeList<Call>, TypeList<>>();
  } else {
    return TypeList<>();
  }
}

template <class Arg>
using GuessedParameter =
    std::conditional_t<std::is_base_of_v<Tensor, std::remove_cvref_t<Arg>>, const Tensor&, Arg&&>;

template <class First, class... Rest>
First first_of(TypeList<First, Rest...>);

/// The call by the first overload that takes `Args`, or else by those types themselves.
template <class T, class R, class... Args, class... Method>
auto subclass_call(TypeList<Method...>)
    -> decltype(first_of((call_by_method<T, R, Method, Args...>(std::index_sequence_for<Args...>()) + ... +
                          TypeList<SubclassCall<T, void, R, GuessedParameter<Args>...>>())));

}  // namespace ramet::detail

namespace ramet::nn {

/// Whether `module` is a `T`, or a subclass that inherits its `forward`. Code that computes a layer's result
/// from its members, as a fused op does, asks this first.
template <class T>
bool has_forward_of(const Module& module) {
  if (typeid(module) == typeid(T)) return true;
  const detail::ForwardTable* table = detail::ForwardTable::find(module);
  return table != nullptr && table->has_only_overloads(typeid(detail::OverloadsOf<T>)) &&
         dynamic_cast<const T*>(&module) != nullptr;
}

/// `module.forward(args...)`, as if `forward` were virtual. It is an error if the subclass's takes other
/// arguments. Calling a `Child` does this.
template <class T, class... Args>
decltype(auto) call_forward(T& module, Args&&... args) {
  using Class = std::remove_const_t<T>;
  if constexpr (!std::is_final_v<Class>) {
    if (typeid(module) != typeid(Class)) [[unlikely]] {
      using Result = decltype(module.forward(std::forward<Args>(args)...));
      using Call = decltype(detail::subclass_call<Class, Result, Args...>(detail::OverloadsOf<Class>()));
      // A subclass's forward need not be const where its base's is.
      if (const auto call = Call::find(module))
        return Call::run(call, const_cast<Class&>(module), std::forward<Args>(args)...);
    }
  }
  return module.forward(std::forward<Args>(args)...);
}

}  // namespace ramet::nn
