#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/optim/rule_optimizer.h>

#include <algorithm>

namespace ramet::optim {

const Tensor& RuleState::operator[](std::string_view name) const {
  const auto found = std::ranges::find(*tensors_, name, &NamedTensor::name);
  if (found != tensors_->end()) return found->tensor;
  std::vector<std::string_view> names;
  for (const NamedTensor& entry : *tensors_) names.emplace_back(entry.name);
  fail(R"(there is no state "{}"; the rule's declare_state gives {})", name, names);
}

}  // namespace ramet::optim
