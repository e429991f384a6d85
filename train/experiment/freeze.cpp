#include <ramet/core/glob.h>
#include <ramet/nn/detail/tree.h>
#include <ramet/nn/normalization.h>
#include <ramet/train/experiment/freeze.h>
#include <ramet/train/experiment/frozen_base.h>

#include <algorithm>

namespace ramet::train {
namespace {

bool fits_parameter(const std::string& pattern, const nn::Module& model) {
  return std::ranges::any_of(
      nn::tensors_of(model, nn::Listing::EveryName), [&](const nn::MemberTensor& member) {
        return member.role == nn::Visitor::Role::Parameter && glob_match(pattern, member.name);
      });
}

/// Returns whether the pattern fits any.
bool hold_statistics(const std::string& pattern, const nn::Module& model) {
  bool fits = false;
  for (const auto& [path, module] : nn::modules_of(model, nn::Listing::EveryName)) {
    const auto* norm = dynamic_cast<const nn::BatchNorm*>(module);
    if (norm == nullptr || !norm->running_mean.defined()) continue;
    const std::string prefix = path.empty() ? "" : path + '.';
    if (!glob_match(pattern, prefix + "running_mean") && !glob_match(pattern, prefix + "running_var"))
      continue;
    module->eval();
    fits = true;
  }
  return fits;
}

}  // namespace

void apply_freeze(const Json& patterns, nn::Module& model) {
  for (const Json& entry : patterns.as_list()) {
    const std::string& pattern = entry.string();
    if (pattern != "*" && !fits_parameter(pattern, model) && hold_statistics(pattern, model)) continue;
    blame(entry, [&] { model.freeze(pattern); });
  }
}

std::vector<std::string> names_to_store_once(const Json& config, const nn::Module& model) {
  const Json* once = config["checkpoint"].find("frozen_once");
  std::vector<std::string> names;
  if (!(once != nullptr ? once->boolean() : frozen_format(config).has_value())) return names;
  for (const nn::MemberTensor& member : nn::tensors_of(model, nn::Listing::EveryName)) {
    if (member.role == nn::Visitor::Role::Parameter && !member.tensor.requires_grad())
      names.push_back(member.name);
  }
  return names;
}

bool holds_all_statistics(nn::Module& model) {
  std::vector<nn::NamedModule> norms = model.named_modules();
  std::erase_if(norms, [](const nn::NamedModule& each) {
    return dynamic_cast<nn::BatchNorm*>(each.module) == nullptr;
  });
  return !norms.empty() &&
         std::ranges::none_of(norms, [](const nn::NamedModule& each) { return each.module->is_training(); });
}

}  // namespace ramet::train
