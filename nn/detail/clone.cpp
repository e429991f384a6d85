// A clone starts as the compiler's copy of the object, whose handles still point into the source. Each handle
// that `fields` names is then rebound to a copy of its target. The handles that the compiler copied and the
// handles that `fields` names must be the same set, or the clone would share something with its source.

#include <ramet/core/check.h>
#include <ramet/core/compressed.h>
#include <ramet/nn/child.h>
#include <ramet/nn/detail/overlapping_views.h>
#include <ramet/nn/functional.h>

#include <algorithm>
#include <unordered_map>

namespace ramet::detail {

class Cloner {
 public:
  Cloner(const nn::Module& root, std::optional<Device> device)
      : device_(device), views_(nn::convert_overlapping(nn::tensors_of(root), [&](const Tensor& flat) {
          return copy_elements(flat);
        })) {}

  std::shared_ptr<nn::Module> copy_of(const nn::Module& source) {
    if (const auto known = modules_.find(&source); known != modules_.end()) return known->second;
    source.check_not_sliced("clone");

    Rebinder rebinder(*this, typeid(source));
    std::shared_ptr<nn::Module> copy = rebinder.copy_object(source);
    modules_.emplace(&source, copy);  // Before the children, one of which may lead back here.
    copy->fields(rebinder);
    rebinder.check_all_visited();
    return copy;
  }

  // Keyed on identity, not on storage: distinct parameters may be slices of one flat buffer.
  const Tensor& copy_of(const Tensor& source) {
    Tensor& copy = tensors_[source.id()];
    if (!copy.defined()) {
      const auto view = views_.find(source.id());
      copy = view != views_.end() ? view->second : copy_elements(source);
      copy.set_requires_grad(source.requires_grad() && source.is_leaf());
    }
    return copy;
  }

 private:
  Tensor copy_elements(const Tensor& source) const {
    return copy_as_held(source, device_.value_or(source.device()));
  }

  /// Rebinds the members of one copied module.
  class Rebinder final : public nn::Visitor {
   public:
    Rebinder(Cloner& cloner, const std::type_info& type) : cloner_(cloner), type_(type) {}

    std::shared_ptr<nn::Module> copy_object(const nn::Module& source) {
      const CopyLog log;
      std::shared_ptr<nn::Module> copy = source.shallow_copy();
      for (const auto& [address, kind] : log.entries()) copied_[address] = {.kind = kind};
      copied_.erase(copy.get());
      copy->training_ = source.training_;  // A hand-written copy constructor may have skipped its base.
      return copy;
    }

    void check_all_visited() const {
      const auto left_out = [&](CopyLog::Kind kind) {
        return std::ranges::any_of(
            copied_, [&](const auto& entry) { return entry.second.kind == kind && !entry.second.visited; });
      };
      const bool child_left_out = left_out(CopyLog::Kind::Child);
      RAMET_CHECK(!child_left_out && !left_out(CopyLog::Kind::Tensor),
                  "cannot clone {}: its fields() leaves out {}, which the copy would share with the source",
                  class_name(type_), child_left_out ? "a child module" : "a Tensor, Parameter or Buffer");
    }

   private:
    struct Copied {
      CopyLog::Kind kind;
      bool visited = false;
    };

    void visit_tensor(std::string_view name, Tensor& member, Role /*role*/) override {
      if (is_first_visit(name, &member) && member.defined()) member = cloner_.copy_of(member);
    }
    void visit_child(std::string_view name, nn::AnyChild& member) override {
      if (is_first_visit(name, &member) && member) member.module_ = cloner_.copy_of(*member.module_);
    }
    void visit_module(std::string_view name, nn::Module& member) override {
      if (is_first_visit(name, &member)) member.fields(*this);
    }

    bool is_first_visit(std::string_view name, const void* member) {
      const auto entry = copied_.find(member);
      // Rebinding such a member could change the source.
      RAMET_CHECK(entry != copied_.end(),
                  "cannot clone {}: its fields() names \"{}\", which copying the object does not copy; name "
                  "members by reference, not through a pointer, and keep the compiler's copy constructor",
                  class_name(type_), name);
      return !std::exchange(entry->second.visited, true);
    }

    Cloner& cloner_;
    const std::type_info& type_;
    std::unordered_map<const void*, Copied> copied_;
  };

  std::optional<Device> device_;
  std::unordered_map<const void*, Tensor> views_;
  std::unordered_map<const nn::Module*, std::shared_ptr<nn::Module>> modules_;
  std::unordered_map<const void*, Tensor> tensors_;
};

}  // namespace ramet::detail

namespace ramet::nn {

std::shared_ptr<Module> Module::clone(std::optional<Device> device) const {
  for (const auto& [path, module] : modules_of(*this)) {
    const auto* function = dynamic_cast<const Functional*>(module);
    RAMET_CHECK(
        function == nullptr || function->is_self_contained(),
        "cannot clone {}: the function{} captures more than numbers by value, and the copy would share "
        "that with the source; write it as a module, and name its members in fields()",
        class_name(typeid(*this)), path.empty() ? "" : " \"" + path + '"');
  }
  return detail::Cloner(*this, device).copy_of(*this);
}

}  // namespace ramet::nn
