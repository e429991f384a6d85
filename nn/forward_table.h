#pragma once

// How a call through a base class reaches a subclass's `forward`, which is not virtual and may take any
// arguments. Each subclass has a table with one function for each way of calling its base. This header is
// installed for `Cloneable` and `Child`: nothing in `ramet::detail` is part of the API.

#include <ramet/core/tensor.h>

#include <concepts>
#include <tuple>
#include <typeinfo>
#include <utility>
#include <vector>

namespace ramet::nn {
class Module;
}

namespace ramet::detail {

template <class... T>
struct TypeList {
  template <class... More>
  TypeList<T..., More...> operator+(TypeList<More...>) const;
};

/// The parts of a pointer to a method.
template <class Method>
struct MethodParts;
template <class R, class C, class... P>
struct MethodParts<R (C::*)(P...)> {
  using Result = R;
  using Owner = C;
  template <size_t I>
  using Parameter = std::tuple_element_t<I, std::tuple<P...>>;
  static constexpr size_t kArity = sizeof...(P);
};
template <class R, class C, class... P>
struct MethodParts<R (C::*)(P...) const> : MethodParts<R (C::*)(P...)> {};

// The compiler deduces a type from an overloaded name only if one overload fits. So each sieve lets one shape
// of method through: the first takes any, and the others go by the result or the number of parameters.
template <int N>
using Sieve = std::integral_constant<int, N>;
// NOLINTBEGIN(bugprone-macro-parentheses)
#define RAMET_SIEVE(n, result, parameters, ...)                                  \
  template <class C, __VA_ARGS__>                                                \
  TypeList<result(C::*) parameters> sift(Sieve<2 * n>, result(C::*) parameters); \
  template <class C, __VA_ARGS__>                                                \
  TypeList<result(C::*) parameters const> sift(Sieve<2 * n + 1>, result(C::*) parameters const)
// NOLINTEND(bugprone-macro-parentheses)
RAMET_SIEVE(0, R, (P...), class R, class... P);
RAMET_SIEVE(1, Tensor, (P...), class... P);
RAMET_SIEVE(2, void, (P...), class... P);
RAMET_SIEVE(3, R, (P1), class R, class P1);
RAMET_SIEVE(4, R, (P1, P2), class R, class P1, class P2);
RAMET_SIEVE(5, R, (P1, P2, P3), class R, class P1, class P2, class P3);
RAMET_SIEVE(6, R, (P1, P2, P3, P4), class R, class P1, class P2, class P3, class P4);
#undef RAMET_SIEVE
inline constexpr int kSieves = 14;

template <class T, int N>
auto sift_forward(int) -> decltype(sift(Sieve<N>(), &T::forward));
template <class T, int N>
TypeList<> sift_forward(long);
template <class T, int... N>
auto sift_forwards(std::integer_sequence<int, N...>) -> decltype((sift_forward<T, N>(0) + ...));

/// The type of the pointer to each overload of `T::forward`, which tells the class that declares it.
/// Templates are missing, and so are overloads that no sieve tells apart.
template <class T>
using OverloadsOf =
    decltype(sift_forwards<T>(std::make_integer_sequence<int, (requires { &T::forward; }) ? 2 : kSieves>()));

/// How an argument crosses a table. A tensor or a number crosses alike by value and by reference.
template <class P>
using Passed = std::conditional_t<std::is_same_v<P, Tensor> || std::is_scalar_v<P>, const P&, P&&>;

/// One way of calling a `forward`. `object` is the whole object of the table's class.
template <class R, class... P>
using ForwardCall = R (*)(void* object, Passed<P>...);

template <class T, class R, class... P>
concept HasForward = requires(T& module, Passed<P>... args) {
  { module.forward(static_cast<Passed<P>>(args)...) } -> std::convertible_to<R>;
  requires !std::is_reference_v<R> ||
               std::is_reference_v<decltype(module.forward(static_cast<Passed<P>>(args)...))>;
};

/// A base class may have methods that stand in for its `forward`, and specialises this to give a bit for each
/// that `T` inherits along with another `forward` than its own.
template <class T>
inline constexpr unsigned kOutdatedShortcuts = 0;

class ForwardTable {
 public:
  /// The table of `T`, for callers that know it as `Base`.
  template <class T, class Base>
  static const ForwardTable& of() {
    static const ForwardTable table(TypeList<T, Base>{}, OverloadsOf<T>{}, OverloadsOf<Base>{});
    return table;
  }
  /// The table of a subclass's object. It is null if the class neither has its own `Cloneable` nor was ever
  /// given to `remember_class`.
  static const ForwardTable* find(const nn::Module& module);
  static void remember(const std::type_info& type, const ForwardTable& table);

  /// Null if the class has no such `forward`.
  template <class R, class... P>
  ForwardCall<R, P...> call() const {
    return reinterpret_cast<ForwardCall<R, P...>>(find_call(typeid(ForwardCall<R, P...>)));
  }
  bool has_overload(const std::type_info& method) const;
  /// `list` is that of an `OverloadsOf`.
  bool has_only_overloads(const std::type_info& list) const { return list == list_; }
  unsigned outdated_shortcuts() const { return outdated_shortcuts_; }

 private:
  using AnyCall = void (*)();

  template <class T, class Base, class... Own, class... Inherited>
  ForwardTable(TypeList<T, Base>, TypeList<Own...> own, TypeList<Inherited...>)
      : list_(typeid(own)), overloads_{&typeid(Own)...}, outdated_shortcuts_(kOutdatedShortcuts<T>) {
    add_own_call<T, Tensor, Tensor>();
    (add_calls<T, Base, MethodParts<Inherited>, MethodParts<Inherited>::kArity>(), ...);
  }

  /// Parameters at the end may have defaults, so each shorter list is a way of calling too.
  template <class T, class Base, class Parts, size_t Count>
  void add_calls() {
    [this]<size_t... I>(std::index_sequence<I...>) {
      this->add_call<T, Base, typename Parts::Result, typename Parts::template Parameter<I>...>();
    }(std::make_index_sequence<Count>());
    if constexpr (Count > 0) add_calls<T, Base, Parts, Count - 1>();
  }

  template <class T, class Base, class R, class... P>
  void add_call() {
    if constexpr (HasForward<Base, R, P...>) add_own_call<T, R, P...>();
  }

  template <class T, class R, class... P>
  void add_own_call() {
    if constexpr (HasForward<T, R, P...>) {
      const ForwardCall<R, P...> function = [](void* object, Passed<P>... args) -> R {
        return static_cast<T*>(object)->forward(static_cast<Passed<P>>(args)...);
      };
      add(typeid(function), reinterpret_cast<AnyCall>(function));
    }
  }

  void add(const std::type_info& type, AnyCall function);
  AnyCall find_call(const std::type_info& type) const;

  const std::type_info& list_;
  std::vector<const std::type_info*> overloads_;
  std::vector<std::pair<const std::type_info*, AnyCall>> calls_;
  unsigned outdated_shortcuts_;
};

}  // namespace ramet::detail
