#pragma once

#include <ramet/nn/child.h>

namespace ramet::detail {
[[noreturn]] void throw_bad_module_index(size_t index, size_t size);
}

namespace ramet::nn {

/// Children named "0", "1", ..., for the owner's `forward` to call as it likes.
template <class T = Module>
class ModuleList : public Cloneable<ModuleList<T>> {
 public:
  ModuleList() = default;
  /// Takes what a `Child<T>` takes: modules, `shared_ptr`s and other children.
  template <class First, class... Rest>
    requires(sizeof...(Rest) > 0 || !std::is_base_of_v<ModuleList, std::remove_cvref_t<First>>) &&
            detail::GivesModule<First, T> && (detail::GivesModule<Rest, T> && ...)
  explicit ModuleList(First&& first, Rest&&... rest) {
    push_back(std::forward<First>(first));
    (push_back(std::forward<Rest>(rest)), ...);
  }

  void push_back(Child<T> module) { modules_.push_back(std::move(module)); }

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

/// Feeds each module's output to the next: `Sequential(Linear(784, 64), ReLU(), Linear(64, 10))`.
class Sequential : public Cloneable<Sequential, ModuleList<>> {
 public:
  using Cloneable::Cloneable;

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
