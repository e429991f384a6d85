#include <ramet/core/autograd/keep_activations.h>
#include <ramet/core/check.h>
#include <ramet/nn/detail/overlapping_views.h>
#include <ramet/nn/functional.h>

#include <algorithm>
#include <map>
#include <unordered_set>

namespace ramet::detail {
namespace {

/// By the id of the tensor that is replaced, so that every holder of a tied one follows.
using Replacements = std::unordered_map<const void*, const NamedTensor*>;

/// A member's owner and name. Its address could change while the module runs.
using MemberPlace = std::pair<const nn::Module*, std::string>;

/// Passes each tensor member of a tree to a function, which may rebind it.
class MemberWalk final : public nn::Visitor {
 public:
  using Action = std::function<void(const MemberPlace&, Tensor&)>;

  static void run(nn::Module& root, const Action& action) { MemberWalk(action).visit_module("", root); }

 private:
  explicit MemberWalk(const Action& action) : action_(action) {}

  void visit_tensor(std::string_view name, Tensor& member, Role /*role*/) override {
    action_({owner_, std::string(name)}, member);
  }
  void visit_child(std::string_view name, nn::AnyChild& member) override {
    if (member) visit_module(name, *member.get());
  }
  void visit_module(std::string_view /*name*/, nn::Module& member) override {
    if (!entered_.insert(&member).second) return;
    const ScopedValue<const nn::Module*> inside(owner_, &member);
    member.fields(*this);
  }

  const Action& action_;
  const nn::Module* owner_ = nullptr;
  std::unordered_set<const nn::Module*> entered_;
};

Replacements match_replacements(const nn::Module& root, const std::vector<nn::MemberTensor>& members,
                                const NamedTensors& given) {
  std::map<std::string_view, const Tensor*> by_name;
  for (const auto& [name, tensor, role] : members) {
    if (role != nn::Visitor::Role::Plain) by_name.emplace(name, &tensor);
  }
  Replacements replacements;
  for (const NamedTensor& entry : given) {
    const auto found = by_name.find(entry.name);
    RAMET_CHECK(found != by_name.end(), "functional_call: {} has no parameter or buffer \"{}\"{}",
                root.name(), entry.name,
                by_name.empty() ? "" : fmt::format("; the names look like \"{}\"", by_name.begin()->first));
    const Tensor& own = *found->second;
    RAMET_CHECK(entry.tensor.defined(), "functional_call: the replacement of \"{}\" is undefined",
                entry.name);
    RAMET_CHECK(entry.tensor.sizes() == own.sizes(),
                "functional_call: \"{}\" has sizes {}, but its replacement has {}", entry.name, own.sizes(),
                entry.tensor.sizes());
    const NamedTensor& first = *replacements.emplace(own.id(), &entry).first->second;
    RAMET_CHECK(first.tensor.is_same(entry.tensor),
                R"(functional_call: "{}" and "{}" are one tensor, but have different replacements)",
                first.name, entry.name);
  }
  return replacements;
}

/// A view of a replaced tensor, such as its transpose, would go on showing the module's own values.
void check_no_view_stays(const std::vector<nn::MemberTensor>& members, const Replacements& replacements) {
  const auto views = nn::convert_overlapping(members, [](const Tensor& flat) { return flat; });
  for (const nn::MemberTensor& stays : members) {
    if (!views.contains(stays.tensor.id()) || replacements.contains(stays.tensor.id())) continue;
    for (const nn::MemberTensor& goes : members) {
      RAMET_CHECK(!replacements.contains(goes.tensor.id()) ||
                      nn::convert_overlapping({stays, goes}, [](const Tensor& flat) { return flat; }).empty(),
                  R"(functional_call: "{}" is a view of "{}", and would not follow its replacement)",
                  stays.name, goes.name);
    }
  }
}

/// So would a handle in a lambda's capture, which copying the lambda brings to light.
void check_none_is_captured(const nn::Module& root, const Replacements& replacements) {
  for (const auto& [path, module] : nn::modules_of(root)) {
    const auto* function = dynamic_cast<const nn::Functional*>(module);
    if (function == nullptr || function->is_self_contained()) continue;
    const CopyLog log;
    const nn::Functional copy = *function;  // NOLINT(performance-unnecessary-copy-initialization)
    for (const auto& [address, kind] : log.entries()) {
      if (kind != CopyLog::Kind::Tensor) continue;
      const auto found = replacements.find(static_cast<const Tensor*>(address)->id());
      RAMET_CHECK(found == replacements.end(),
                  R"(functional_call: the function "{}" captures "{}", and would not see its replacement)",
                  path, found->second->name);
    }
  }
}

}  // namespace

struct ReplacedTensors::State {
  using Bindings = std::map<MemberPlace, Tensor>;

  explicit State(nn::Module& module) : root(module) {}
  ~State() { bind(originals); }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  void bind(const Bindings& tensors) const {
    MemberWalk::run(root, [&](const MemberPlace& place, Tensor& member) {
      if (const auto found = tensors.find(place); found != tensors.end()) member = found->second;
    });
  }

  nn::Module& root;
  Bindings originals;
  // By the time of backward the module has its own tensors again, so nothing can be recomputed from it.
  autograd::KeepActivationsGuard keep_activations;
};

ReplacedTensors::ReplacedTensors(nn::Module& root, const NamedTensors& replacements) {
  const std::vector<nn::MemberTensor> members = nn::tensors_of(root, nn::Listing::EveryName);
  const Replacements by_id = match_replacements(root, members, replacements);
  check_no_view_stays(members, by_id);
  check_none_is_captured(root, by_id);

  state_ = std::make_unique<State>(root);
  State::Bindings others;
  MemberWalk::run(root, [&](const MemberPlace& place, const Tensor& member) {
    const auto found = by_id.find(member.id());
    if (found == by_id.end()) return;
    state_->originals.emplace(place, member);
    others.emplace(place, found->second->tensor);
  });
  state_->bind(others);
}

ReplacedTensors::~ReplacedTensors() = default;

}  // namespace ramet::detail
