#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/compressed.h>
#include <ramet/core/glob.h>
#include <ramet/core/message_text.h>
#include <ramet/core/ops/elementwise.h>
#include <ramet/nn/detail/field_audit.h>
#include <ramet/nn/detail/tree.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace ramet::nn {
namespace {

bool same_values(const Tensor& a, const Tensor& b) {
  if (a.is_same(b) || a.is_meta() || b.is_meta()) return true;
  if (is_compressed(a) || is_compressed(b)) return same_values(decompressed(a), decompressed(b));
  const Tensor other = b.to(a.device());
  return logical_or(a == other, logical_and(isnan(a), isnan(other))).all().item<bool>();
}

/// Pairs a module's tensors with the entries of a state, and notes what does not fit.
class LoadPlan {
 public:
  LoadPlan(NamedTensors targets, const NamedTensors& state, const LoadOptions& options) {
    const auto is_skipped = [&](const NamedTensor& entry) {
      return std::ranges::any_of(options.skip,
                                 [&](const auto& skip) { return glob_match(skip, entry.name); });
    };
    std::erase_if(targets, is_skipped);
    std::unordered_map<std::string_view, Tensor> target_by_name;
    for (const auto& [name, tensor] : targets) target_by_name.emplace(name, tensor);

    for (const NamedTensor& source : state) {
      if (is_skipped(source)) continue;
      if (const auto target = target_by_name.find(source.name); target != target_by_name.end()) {
        offer(target->second, source);
      } else {
        keys_.unexpected_keys.push_back(source.name);
      }
    }
    for (const auto& [name, tensor] : targets) {
      if (!offered_.contains(tensor.id())) keys_.missing_keys.push_back(name);
    }
    if (!misfits_.empty()) problems_.push_back(first_few(misfits_, "\n  "));
    if (options.strict) {
      report("missing", keys_.missing_keys);
      report("unexpected", keys_.unexpected_keys);
    }
  }

  const std::vector<std::string>& problems() const { return problems_; }

  IncompatibleKeys carry_out() const {
    for (const auto& [id, copy] : copies_) copy.target.copy_(copy.source->tensor);
    return keys_;
  }

 private:
  struct Copy {
    Tensor target;
    const NamedTensor* source;
  };

  void offer(const Tensor& target, const NamedTensor& source) {
    offered_.insert(target.id());
    const auto& [name, value] = source;
    if (!value.defined() || value.is_sparse() || (value.is_meta() && !target.is_meta())) {
      misfits_.push_back(fmt::format("{} has no dense values", name));
    } else if (value.sizes() != target.sizes()) {
      misfits_.push_back(fmt::format("{} has the shape {}, but the model needs {}", name, value.sizes().str(),
                                     target.sizes().str()));
    } else {
      const NamedTensor& first =
          *copies_.try_emplace(target.id(), Copy{target, &source}).first->second.source;
      if (!same_values(first.tensor, value)) {
        misfits_.push_back(
            fmt::format("{} and {} differ, but are one tensor in the model", first.name, name));
      }
    }
  }

  void report(std::string_view kind, const std::vector<std::string>& names) {
    if (!names.empty()) problems_.push_back(fmt::format("{}: {}", kind, first_few(names, ", ")));
  }

  std::unordered_map<const void*, Copy> copies_;
  std::unordered_set<const void*> offered_;
  IncompatibleKeys keys_;
  std::vector<std::string> misfits_;
  std::vector<std::string> problems_;
};

}  // namespace

NamedTensors Module::state_dict() const {
  NamedTensors state;
  audit_fields(*this, Audit::AllModules, &state);
  std::unordered_map<const void*, Tensor> detached;
  for (auto& [path, tensor, role] : tensors_of(*this, Listing::EveryName)) {
    if (role == Visitor::Role::Plain) continue;
    state.push_back({std::move(path), detached.try_emplace(tensor.id(), tensor.detach()).first->second});
  }
  return state;
}

IncompatibleKeys Module::load_state_dict(const NamedTensors& state, const LoadOptions& options) {
  const NoGradGuard no_grad;
  const LoadPlan plan(state_dict(), state, options);
  if (!plan.problems().empty()) {
    fail<InputError>("the state does not fit {}:\n  {}", name(), fmt::join(plan.problems(), "\n  "));
  }
  return plan.carry_out();
}

}  // namespace ramet::nn
