// C++ cannot list a class's members, but the compiler's copy constructor copies each of them. So the audit
// makes a throwaway copy of a module, hears which handles were copied, and compares them with what `fields`
// names.

#include <ramet/core/check.h>
#include <ramet/core/guards.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/core/tensor_handle.h>
#include <ramet/nn/child.h>
#include <ramet/nn/detail/field_audit.h>
#include <ramet/nn/detail/tree.h>
#include <ramet/nn/dropout.h>

#include <algorithm>
#include <atomic>
#include <unordered_map>
#include <unordered_set>

namespace ramet::detail {
namespace {

using Role = nn::Visitor::Role;

bool wants_training(const Tensor& tensor) { return tensor.requires_grad() && tensor.is_leaf(); }

/// What copying one module copied. The handles are weak, so that those which a hand-written copy constructor
/// made for itself end with the copy.
struct Copied {
  const nn::Module* owner;
  std::vector<std::pair<std::weak_ptr<TensorImpl>, Role>> tensors = {};
  std::vector<std::weak_ptr<nn::Module>> children = {};
  std::vector<const nn::Module*> modules_by_value = {};
};

constinit thread_local Copied* listener = nullptr;

/// Finds a plain tensor that wants training, and that nobody else holds to train it.
class UntrainedTensorFinder final : public nn::Visitor {
 public:
  explicit UntrainedTensorFinder(const nn::Module& owner) : owner_(owner) {}

 private:
  void visit_tensor(std::string_view name, Tensor& member, Role role) override {
    RAMET_CHECK(role != Role::Plain || !wants_training(member) || handle_of(member).use_count() > 1,
                "{}::fields names \"{}\", which requires a gradient but is a plain Tensor, and so would be "
                "neither trained nor saved; make it an nn::Parameter",
                class_name(typeid(owner_)), name);
  }
  void visit_child(std::string_view /*name*/, nn::AnyChild& /*member*/) override {}
  void visit_module(std::string_view /*name*/, nn::Module& /*member*/) override {}

  const nn::Module& owner_;
};

}  // namespace

class FieldAudit {
 public:
  static void run(const nn::Module& root, nn::Audit audit, const void* result) {
    if (lies_in(root, result)) return;
    std::vector<const nn::Module*> due;
    const std::vector<nn::NamedModule> modules = nn::modules_of(root);
    for (const nn::NamedModule& entry : modules) {
      if (audit == nn::Audit::AllModules || !is_audited(*entry.module)) due.push_back(entry.module);
    }
    if (due.empty()) return;

    FieldAudit pass;
    for (const nn::Module* module : due) pass.listen_to_copy(*module);
    pass.count_as_named(root);
    for (const Copied& copied : pass.copies_) pass.check(copied);
    for (const nn::Module* module : due) std::atomic_ref(module->audited_as_).store(&typeid(*module));
  }

  static void note(const nn::AnyChild& source) {
    if (listener != nullptr && source) listener->children.emplace_back(source.module_);
  }

  static void note(const nn::Module& source) {
    if (listener != nullptr && &source != listener->owner && lies_in(*listener->owner, &source))
      listener->modules_by_value.push_back(&source);
  }

 private:
  static bool is_audited(const nn::Module& module) {
    return std::atomic_ref(module.audited_as_).load() == &typeid(module);
  }

  static bool lies_in(const nn::Module& module, const void* address) {
    const void* start = dynamic_cast<const void*>(&module);
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start) <
           module.cloneable_size();
  }

  void listen_to_copy(const nn::Module& module) {
    // Later on, a plain tensor may be an input that the forward kept.
    const bool first_time = !is_audited(module);
    if (first_time) {
      UntrainedTensorFinder finder(module);
      const_cast<nn::Module&>(module).fields(finder);  // The finder only reads.
    }

    Copied copied{&module};
    const CopyLog log;
    std::shared_ptr<nn::Module> copy;
    try {
      const KeyedRandomGuard spare_the_generator({});
      const ScopedValue<Copied*> listening(listener, &copied);
      copy = module.shallow_copy();
    } catch (const std::exception&) {
      return;  // A class may refuse to be copied, and then there is nothing to compare.
    }
    if (copy == nullptr) return;

    // An address outside the copy may be that of a temporary.
    for (const auto& [address, kind] : log.entries()) {
      if (!first_time || kind != CopyLog::Kind::Tensor || !lies_in(*copy, address)) continue;
      const Tensor& member = *static_cast<const Tensor*>(address);
      constexpr long kSourceAndCopy = 2;
      if (wants_training(member) && handle_of(member).use_count() == kSourceAndCopy)
        copied.tensors.emplace_back(handle_of(member), Role::Plain);
    }
    for (const std::weak_ptr<nn::Module>& child : copied.children) ++holders_[child.lock().get()];
    copies_.push_back(std::move(copied));
  }

  void count_as_named(const nn::Module& root) {
    for (const nn::NamedModule& entry : nn::modules_of(root)) named_.insert(entry.module);
    for (const nn::MemberTensor& member : nn::tensors_of(root)) named_.insert(member.tensor.id());
  }

  /// A module that was frozen whole, such as a teacher, may be left out on purpose.
  static bool is_frozen(const std::vector<nn::MemberTensor>& members) {
    const auto needs_gradient = [](const nn::MemberTensor& member) { return member.tensor.requires_grad(); };
    return std::ranges::count(members, Role::Parameter, &nn::MemberTensor::role) > 0 &&
           std::ranges::none_of(members, needs_gradient);
  }

  bool is_lost(const nn::Module& child) const {
    if (named_.contains(&child)) return false;
    const std::vector<nn::MemberTensor> members = nn::tensors_of(child);
    return !is_frozen(members) && std::ranges::any_of(members, [&](const nn::MemberTensor& member) {
      return member.role != Role::Plain && !named_.contains(member.tensor.id());
    });
  }

  /// It has nothing to train or save, and so is easily left out.
  void warn_of_lost_dropout(const nn::Module& owner, const nn::Module& child) const {
    for (const nn::NamedModule& entry : nn::modules_of(child)) {
      if (named_.contains(entry.module) || !entry.module->is_training() ||
          dynamic_cast<const nn::Dropout*>(entry.module) == nullptr)
        continue;
      const std::string name = class_name(typeid(owner));
      warn_once(
          "fields " + name,
          name + "::fields leaves out a Dropout, which eval() will therefore not turn off; name it there");
    }
  }

  void check(const Copied& copied) {
    const nn::Module& owner = *copied.owner;
    const auto complain = [&](const std::string& what, std::string_view fate, std::string_view advice) {
      fail("{}::fields leaves out {}, which would {}; {}", class_name(typeid(owner)), what, fate, advice);
    };
    const auto check_child = [&](const nn::Module& child) {
      if (!is_lost(child)) return warn_of_lost_dropout(owner, child);
      complain(fmt::format("a child module ({})", child.name()), "be neither trained nor saved",
               "name it there, or freeze() it if it is to stay as it is");
    };

    // A module held by value was copied with all its members, which it answers for.
    for (const nn::Module* child : copied.modules_by_value) {
      if (named_.contains(child)) continue;
      check_child(*child);
      count_as_named(*child);
    }
    for (const std::weak_ptr<nn::Module>& handle : copied.children) {
      const long handles = handle.use_count();
      const std::shared_ptr<nn::Module> child = handle.lock();
      // Whoever else holds it may train and save it, unless that is just the module which the owner is a copy
      // of.
      if (child != nullptr && (handles <= holders_[child.get()] || owner.is_copy_)) check_child(*child);
    }
    for (const auto& [handle, role] : copied.tensors) {
      const Tensor tensor(handle.lock());
      if (!tensor.defined() || named_.contains(tensor.id())) continue;
      const std::string sizes = tensor.sizes().str();
      if (role == Role::Parameter)
        complain("a Parameter of sizes " + sizes, "be neither trained nor saved", "name it there");
      if (role == Role::Buffer) complain("a Buffer of sizes " + sizes, "not be saved", "name it there");
      complain(fmt::format("a Tensor of sizes {} that requires a gradient", sizes),
               "be neither trained nor saved", "make it an nn::Parameter, and name it there");
    }
  }

  std::vector<Copied> copies_;
  std::unordered_set<const void*> named_;  // Modules, and the ids of tensors.
  std::unordered_map<const nn::Module*, long> holders_;
};

void note_copied(const nn::Parameter& source) {
  if (listener != nullptr) listener->tensors.emplace_back(handle_of(source), Role::Parameter);
}

void note_copied(const nn::Buffer& source) {
  if (listener != nullptr) listener->tensors.emplace_back(handle_of(source), Role::Buffer);
}

void note_copied(const nn::AnyChild& source) { FieldAudit::note(source); }
void note_copied(const nn::Module& source) { FieldAudit::note(source); }

}  // namespace ramet::detail

namespace ramet::nn {

void audit_fields(const Module& root, Audit audit, const void* result) {
  detail::FieldAudit::run(root, audit, result);
}

}  // namespace ramet::nn
