#pragma once

#include <ramet/nn/call_forward.h>

#include <cstddef>

namespace ramet::nn {

/// The part of a `Child` that does not depend on the module's class.
class AnyChild {
 public:
  /// False for an absent child.
  explicit operator bool() const { return module_ != nullptr; }
  Module* get() const { return module_.get(); }

 protected:
  explicit AnyChild(std::shared_ptr<Module> module) : module_(std::move(module)) {}
  AnyChild(const AnyChild& other) : module_(other.module_) {
    detail::CopyLog::note(this, detail::CopyLog::Kind::Child);
    detail::note_copied(other);
  }
  AnyChild(AnyChild&&) noexcept = default;
  AnyChild& operator=(const AnyChild&) = default;
  AnyChild& operator=(AnyChild&&) noexcept = default;
  ~AnyChild() = default;

  const std::shared_ptr<Module>& shared() const { return module_; }
  [[noreturn]] static void throw_absent(const std::type_info& type);

 private:
  friend class detail::Cloner;
  friend class detail::FieldAudit;

  std::shared_ptr<Module> module_;
};

template <class T>
class Child;

}  // namespace ramet::nn

namespace ramet::detail {

// The ways to hand over a module that already exists.
inline std::nullptr_t share_module(std::nullptr_t) { return nullptr; }
template <class T>
std::shared_ptr<T> share_module(std::shared_ptr<T> module) {
  return module;
}
template <class T>
std::shared_ptr<T> share_module(const nn::Child<T>& child) {
  return child.ptr();
}
template <class T>
  requires std::derived_from<std::remove_cvref_t<T>, nn::Module>
std::shared_ptr<std::remove_cvref_t<T>> share_module(T&& value) {
  return std::make_shared<std::remove_cvref_t<T>>(std::forward<T>(value));
}

template <class Source, class T>
concept GivesModule = requires(Source&& source) {
  { share_module(std::forward<Source>(source)) } -> std::convertible_to<std::shared_ptr<T>>;
};

}  // namespace ramet::detail

namespace ramet::nn {

/// A handle to a module inside another; calling it calls the module's own `forward`, also that of a subclass
/// of `T`. Copies share the module. `Child<Module>` holds any module that maps one tensor to one tensor.
///
///     Child<Linear> a{16, 100};                          // from the constructor's arguments
///     Child<Linear> b{Linear(16, 100, {.bias = false})}; // from a value
///     Child<Linear> c{nullptr};                          // absent
template <class T>
class Child : public AnyChild {
 public:
  /// Default-constructs the module. For an absent child, pass `nullptr`.
  Child() : AnyChild(nullptr) {
    static_assert(
        std::is_default_constructible_v<T>,
        "this Child needs an initialiser: its module's arguments, as in Child<Linear> fc{16, 10}, or "
        "{nullptr} for an absent one");
    if constexpr (std::is_default_constructible_v<T>) *this = std::make_shared<T>();
  }

  /// From a module, a `shared_ptr` to one, a `Child` of a derived class, or `nullptr`.
  template <class Source>
    requires(!std::same_as<std::remove_cvref_t<Source>, Child>) && detail::GivesModule<Source, T>
  Child(Source&& source) : AnyChild(detail::share_module(std::forward<Source>(source))) {
    using Shared = decltype(detail::share_module(std::forward<Source>(source)));
    if constexpr (!std::is_null_pointer_v<Shared> && !std::is_same_v<T, Module>) {
      if constexpr (!std::is_same_v<Shared, std::shared_ptr<T>>)
        detail::remember_class<typename Shared::element_type>();
    }
  }

  template <class First, class... Rest>
    requires(sizeof...(Rest) > 0 ||
             !(std::same_as<std::remove_cvref_t<First>, Child> || detail::GivesModule<First, T>)) &&
            std::constructible_from<T, First, Rest...>
  explicit Child(First&& first, Rest&&... rest)
      : AnyChild(std::make_shared<T>(std::forward<First>(first), std::forward<Rest>(rest)...)) {}

  /// Null for an absent child; the operators below throw instead.
  T* get() const { return static_cast<T*>(AnyChild::get()); }
  std::shared_ptr<T> ptr() const { return std::static_pointer_cast<T>(shared()); }

  T& operator*() const {
    if (!*this) [[unlikely]]
      throw_absent(typeid(T));
    return *get();
  }
  T* operator->() const { return &**this; }

  template <class... Args>
  decltype(auto) operator()(Args&&... args) const {
    T& module = **this;
    if constexpr (std::is_same_v<T, Module>) {
      return module(std::forward<Args>(args)...);
    } else {
      const detail::ModuleCall call(AnyChild::get());
      return call_forward(module, std::forward<Args>(args)...);
    }
  }
};

}  // namespace ramet::nn
