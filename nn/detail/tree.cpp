#include <ramet/core/check.h>
#include <ramet/nn/child.h>
#include <ramet/nn/detail/tree.h>

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

namespace ramet::nn {
namespace {

class MemberCollector final : public Visitor {
 public:
  MemberCollector(const Module& owner, Members& members) : owner_(owner), members_(members) {}

 private:
  void visit_tensor(std::string_view name, Tensor& member, Role role) override {
    RAMET_CHECK(!name.empty(), "{}::fields gives a tensor an empty name", class_name(typeid(owner_)));
    if (member.defined()) members_.tensors.push_back({claim(name), member, role});
  }
  void visit_child(std::string_view name, AnyChild& member) override {
    if (member) visit_module(name, *member.get());
  }
  void visit_module(std::string_view name, Module& member) override {
    members_.children.push_back({claim(name), &member});
  }

  std::string claim(std::string_view name) {
    const auto [entry, is_new] = names_.emplace(name);
    RAMET_CHECK(is_new, "{}::fields uses the name \"{}\" twice", class_name(typeid(owner_)), name);
    return *entry;
  }

  const Module& owner_;
  Members& members_;
  std::unordered_set<std::string> names_;
};

struct Tree {
  std::vector<NamedModule> modules;
  std::vector<MemberTensor> tensors;
};

class TreeWalk {
 public:
  explicit TreeWalk(Listing listing) : listing_(listing) {}

  Tree from(const Module& root) && {
    enter("", const_cast<Module&>(root));
    return std::move(tree_);
  }

 private:
  void enter(const std::string& path, Module& module) {
    if (!closed_.insert(&module).second) return;
    tree_.modules.push_back({path, &module});
    const std::string prefix = path.empty() ? "" : path + '.';
    Members members = members_of(module);
    std::ranges::stable_sort(members.tensors, {}, &MemberTensor::role);
    for (const auto& [name, tensor, role] : members.tensors) {
      if (listing_ == Listing::EveryName || listed_.emplace(tensor.id(), role).second) {
        tree_.tensors.push_back({prefix + name, tensor, role});
      }
    }
    for (const auto& [name, child] : members.children) enter(name.empty() ? path : prefix + name, *child);
    if (listing_ == Listing::EveryName) closed_.erase(&module);
  }

  Listing listing_;
  Tree tree_;
  std::unordered_set<const Module*> closed_;
  // With the role, so that a plain handle to a parameter does not hide it.
  std::set<std::pair<const void*, Visitor::Role>> listed_;
};

/// A name with a dot can spell the path of another module's member.
void check_keys_differ(const Module& root, const std::vector<MemberTensor>& tensors) {
  std::unordered_map<std::string_view, const void*> ids;
  for (const auto& [name, tensor, role] : tensors) {
    if (role == Visitor::Role::Plain) continue;
    RAMET_CHECK(ids.emplace(name, tensor.id()).first->second == tensor.id(),
                "two tensors of {} have the name \"{}\"; rename the one whose name in fields has a dot",
                class_name(typeid(root)), name);
  }
}

}  // namespace

Members members_of(const Module& module) {
  Members members;
  MemberCollector collector(module, members);
  const_cast<Module&>(module).fields(collector);  // The collector only reads.
  // Such a child lends its members' names to its owner, where they could clash with others.
  RAMET_CHECK(members.tensors.size() + members.children.size() == 1 ||
                  std::ranges::none_of(members.children, &std::string::empty, &NamedModule::name),
              "{}::fields gives a child an empty name, which only a sole member may have",
              class_name(typeid(module)));
  return members;
}

std::vector<NamedModule> modules_of(const Module& root, Listing listing) {
  return TreeWalk(listing).from(root).modules;
}

std::vector<MemberTensor> tensors_of(const Module& root, Listing listing) {
  std::vector<MemberTensor> tensors = TreeWalk(listing).from(root).tensors;
  check_keys_differ(root, tensors);
  return tensors;
}

}  // namespace ramet::nn
