#pragma once

#include <ramet/nn/child.h>
#include <ramet/nn/functional.h>

namespace ramet::detail {

[[noreturn]] void throw_bad_module_index(size_t index, size_t size);
[[noreturn]] void throw_unknown_module_name(std::string_view name, const std::vector<std::string>& names);
void check_new_module_name(std::string_view name, bool is_taken);

/// A lone argument of this kind is copied, and does not become the list's first module.
template <class Source, class List>
concept StandsFor =
    std::is_base_of_v<List, std::remove_cvref_t<Source>> || std::is_convertible_v<Source, const List&>;

}  // namespace ramet::detail

namespace ramet::nn {

/// Children named "0", "1", ..., for the owner's `forward` to call as it likes.
template <class T = Module>
class ModuleList : public Cloneable<ModuleList<T>> {
 public:
  ModuleList() = default;
  /// Takes what a `Child<T>` takes: modules, `shared_ptr`s and other children. A list of any modules also
  /// takes functions, each as a `Functional`.
  template <class First, class... Rest>
    requires(sizeof...(Rest) > 0 || !detail::StandsFor<First, ModuleList>)
  explicit ModuleList(First&& first, Rest&&... rest) {
    push_back(std::forward<First>(first));
    (push_back(std::forward<Rest>(rest)), ...);
  }

  void push_back(Child<T> module) { modules_.push_back(std::move(module)); }
  template <class Function>
    requires(!std::is_convertible_v<Function, Child<T>>)
  void push_back(Function&& function) {
    constexpr bool kFits = std::is_same_v<T, Module> && detail::TensorFunction<Function>;
    static_assert(kFits,
                  "a Sequential takes modules, and functions from one Tensor to one Tensor; a ModuleList<T> "
                  "takes modules of class T");
    if constexpr (kFits) push_back(Child<T>(Functional(std::forward<Function>(function))));
  }

  size_t size() const { return modules_.size(); }
  bool empty() const { return modules_.empty(); }
  Child<T>& operator[](size_t index) { return modules_[checked(index)]; }
  const Child<T>& operator[](size_t index) const { return modules_[checked(index)]; }
  auto begin() const { return modules_.begin(); }
  auto end() const { return modules_.end(); }

  void fields(Visitor& v) override { v("", modules_); }

 private:
  size_t checked(size_t index) const {
    if (index >= size()) detail::throw_bad_module_index(index, size());
    return index;
  }

  std::vector<Child<T>> modules_;
};

/// Children by name, in the order of their insertion.
template <class T = Module>
class ModuleDict : public Cloneable<ModuleDict<T>> {
 public:
  struct Item {
    std::string name;
    Child<T> module;
  };

  ModuleDict() = default;
  /// `ModuleDict<>{{"first", Linear(4, 8)}, {"second", ReLU()}}`
  ModuleDict(std::initializer_list<Item> items) {
    for (const Item& item : items) insert(item.name, item.module);
  }

  /// The name must be new and not empty, and have no dot. To replace a module, assign to `dict[name]`.
  void insert(std::string name, Child<T> module) {
    detail::check_new_module_name(name, contains(name));
    items_.push_back({std::move(name), std::move(module)});
  }
  /// Removes a module and returns it.
  Child<T> pop(std::string_view name) {
    const auto item = items_.begin() + static_cast<std::ptrdiff_t>(checked(name));
    Child<T> module = std::move(item->module);
    items_.erase(item);
    return module;
  }

  size_t size() const { return items_.size(); }
  bool empty() const { return items_.empty(); }
  bool contains(std::string_view name) const { return position(name) < size(); }
  std::vector<std::string> keys() const {
    std::vector<std::string> names;
    names.reserve(size());
    for (const Item& item : items_) names.push_back(item.name);
    return names;
  }
  /// An unknown name is an error.
  Child<T>& operator[](std::string_view name) { return items_[checked(name)].module; }
  const Child<T>& operator[](std::string_view name) const { return items_[checked(name)].module; }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

  void fields(Visitor& v) override {
    for (Item& item : items_) v(item.name, item.module);
  }

 private:
  size_t position(std::string_view name) const {
    size_t index = 0;
    while (index < size() && items_[index].name != name) ++index;
    return index;
  }
  size_t checked(std::string_view name) const {
    const size_t index = position(name);
    if (index == size()) detail::throw_unknown_module_name(name, keys());
    return index;
  }

  std::vector<Item> items_;
};

/// Feeds each module's output to the next: `Sequential(Linear(784, 64), ReLU(), Linear(64, 10))`.
class Sequential : public Cloneable<Sequential, ModuleList<>> {
 public:
  Sequential() = default;
  // With an inherited constructor, the compiler's message would not point to the caller's line.
  template <class First, class... Rest>
    requires(sizeof...(Rest) > 0 || !detail::StandsFor<First, ModuleList<>>)
  explicit Sequential(First&& first, Rest&&... rest) {
    push_back(std::forward<First>(first));
    (push_back(std::forward<Rest>(rest)), ...);
  }

  Tensor forward(const Tensor& input) const;
};

/// layers(x) + shortcut(x), or layers(x) + x without a shortcut. Both terms must have the same sizes.
class Residual : public Cloneable<Residual> {
 public:
  explicit Residual(Child<Module> main_path, Child<Module> shortcut_path = nullptr);

  Tensor forward(const Tensor& input) const;
  void fields(Visitor& v) override;

  Child<Module> layers;
  Child<Module> shortcut;
};

}  // namespace ramet::nn
