#pragma once

#include <ramet/core/random.h>
#include <ramet/nn/forward_table.h>
#include <ramet/nn/visitor.h>

#include <concepts>
#include <memory>
#include <optional>
#include <typeinfo>
#include <utility>
#include <vector>

namespace ramet::detail {
class Cloner;
class FieldAudit;

/// The scope of one call of a module, to which its random numbers and its time in a profile belong.
class [[nodiscard]] ModuleCall {
 public:
  explicit ModuleCall(const nn::Module* module);
  ~ModuleCall();
  ModuleCall(const ModuleCall&) = delete;
  ModuleCall& operator=(const ModuleCall&) = delete;

 private:
  RandomSiteGuard random_site_;
  bool is_profiled_;
};

}  // namespace ramet::detail

namespace ramet::nn {

struct NamedModule {
  std::string name;
  Module* module;
};

struct LoadOptions {
  /// Makes a missing or an unexpected name an error. A wrong shape always is one.
  bool strict = true;
  /// Glob patterns of names to leave alone, in the module and in the state alike.
  std::vector<std::string> skip = {};
};

struct IncompatibleKeys {
  std::vector<std::string> missing_keys;
  std::vector<std::string> unexpected_keys;
};

/// A node in a tree of layers. Derive from `Cloneable`, name the members in `fields`, and write a `forward`
/// with any arguments. Names are dotted paths, in PyTorch's order: a module's own tensors, then its
/// children's. Absent members are left out of every list.
class Module {
 public:
  virtual ~Module() = default;

  /// Names every `Parameter`, `Buffer`, `Tensor` and child: `v("weight", weight);`. It must change nothing
  /// itself, since it also serves the `const` methods. If it leaves out something to train or to save,
  /// listing the parameters, the buffers or the state is an error.
  virtual void fields(Visitor& /*v*/) {}

  /// Calls a `forward` that maps one tensor to one tensor, whatever the module's class.
  Tensor operator()(const Tensor& input);

  /// A deep copy, with every tensor on `device` or, without one, where its source is. It shares no storage
  /// with the source, keeps ties, views, frozen flags and modes, has no gradients, and draws no random
  /// number. A member left out of `fields`, or a class that would be sliced, is an error.
  std::shared_ptr<Module> clone(std::optional<Device> device = std::nullopt) const;

  /// Moves tensors and their gradients in place, so ties, views and optimizers stay valid. A dtype applies to
  /// floating-point tensors only.
  void to(const TensorOptions& options);
  void to(Device device) { to(TensorOptions(device)); }
  void to(DeviceType type) { to(TensorOptions(type)); }
  void to(Device device, DType dtype) { to({dtype, device}); }

  // A tied tensor or a shared module is listed once, under its first name.
  std::vector<Tensor> parameters() const;
  NamedTensors named_parameters() const;
  std::vector<Tensor> buffers() const;
  NamedTensors named_buffers() const;
  std::vector<NamedModule> named_children();
  /// The whole tree, starting with this module under the name "".
  std::vector<NamedModule> named_modules();

  /// Parameters and buffers, detached but not copied. A tied tensor appears under each of its names, as one
  /// handle.
  NamedTensors state_dict() const;
  /// Copies the values in, from any dtype and device. One name of a tied tensor is enough. If anything does
  /// not fit, nothing is written and an `InputError` lists it all.
  IncompatibleKeys load_state_dict(const NamedTensors& state, const LoadOptions& options = {});

  /// Sets the mode of the whole tree.
  void train(bool on = true);
  void eval() { train(false); }
  bool is_training() const { return training_; }

  /// Drops the gradients.
  void zero_grad();
  /// Stops gradients for the parameters with a name that fits the glob `pattern` (`*`, `?`). A pattern that
  /// fits none is an `InputError`.
  void freeze(std::string_view pattern = "*");
  void unfreeze(std::string_view pattern = "*");

  /// The class's name without its namespaces.
  virtual std::string name() const;
  /// The settings that printing shows after the name.
  virtual std::string extra_repr() const { return {}; }

 protected:
  Module() = default;
  /// Copies share their tensors and children, as handles do; `clone` makes an independent one.
  Module(const Module& other) : training_(other.training_), is_copy_(true) {
    detail::CopyLog::note(this, detail::CopyLog::Kind::Child);
    detail::note_copied(other);
  }
  Module(Module&&) = default;
  Module& operator=(const Module&) = default;
  Module& operator=(Module&&) = default;

 private:
  template <class Derived, class Base>
  friend class Cloneable;
  friend class EvalGuard;
  friend class detail::Cloner;
  friend class detail::FieldAudit;
  friend class detail::ForwardTable;

  // The hooks that `Cloneable` fills in.
  virtual const std::type_info& cloneable_type() const { return typeid(Module); }
  virtual size_t cloneable_size() const { return sizeof(Module); }
  virtual const detail::ForwardTable* cloneable_forwards() const { return nullptr; }
  virtual std::shared_ptr<Module> shallow_copy() const { return nullptr; }
  virtual Tensor forward_one(const Tensor& input);

  void check_not_sliced(std::string_view action) const;

  bool training_ = true;
  bool is_copy_ = false;
  mutable const std::type_info* audited_as_ = nullptr;  // A base class, if its constructor asked.
};

/// A module whose `forward` maps one tensor to one tensor, and so fits in a `Sequential`.
template <class T>
concept UnaryModule = requires(T& module, const Tensor& input) {
  { module.forward(input) } -> std::convertible_to<Tensor>;
};

/// The base of a module class: `struct Net : Cloneable<Net>`. To extend another module, name that too:
/// `struct Scaled : Cloneable<Scaled, Linear>`.
template <class Derived, class Base = Module>
class Cloneable : public Base {
 public:
  using Base::Base;

  std::shared_ptr<Derived> clone(std::optional<Device> device = std::nullopt) const {
    return std::static_pointer_cast<Derived>(Module::clone(device));
  }

 private:
  const std::type_info& cloneable_type() const override { return typeid(Derived); }
  size_t cloneable_size() const override { return sizeof(Derived); }

  const detail::ForwardTable* cloneable_forwards() const override {
    if constexpr (std::is_same_v<Base, Module>) {
      return nullptr;
    } else {
      return &detail::ForwardTable::of<Derived, Base>();
    }
  }

  std::shared_ptr<Module> shallow_copy() const override {
    static_assert(
        !requires(const Derived& module, Visitor& v) { module.fields(v); },
        "fields must not be const: it would hide Module::fields instead of overriding it");
    static_assert(
        std::is_copy_constructible_v<Derived>,
        "clone copies a module, so each member must be copyable: hold a module in an nn::Child, not "
        "in a unique_ptr");
    if constexpr (std::is_copy_constructible_v<Derived>) {
      return std::make_shared<Derived>(static_cast<const Derived&>(*this));
    } else {
      return nullptr;
    }
  }

  Tensor forward_one(const Tensor& input) override {
    if constexpr (UnaryModule<Derived>) {
      return static_cast<Derived&>(*this).forward(input);
    } else {
      return Module::forward_one(input);  // NOLINT(bugprone-parent-virtual-call): it reports the error.
    }
  }
};

/// Puts a tree in eval mode for a scope, then gives each module its own mode back.
class [[nodiscard]] EvalGuard {
 public:
  explicit EvalGuard(Module& root);
  ~EvalGuard();
  EvalGuard(const EvalGuard&) = delete;
  EvalGuard& operator=(const EvalGuard&) = delete;

 private:
  std::vector<std::pair<Module*, bool>> modes_;
};

/// For a `KeyedRandomGuard`: keys each module's draws on its path, so that clones draw alike.
RandomSites random_sites(const Module& root);

/// Prints the tree as PyTorch does.
std::ostream& operator<<(std::ostream& out, const Module& module);

}  // namespace ramet::nn
