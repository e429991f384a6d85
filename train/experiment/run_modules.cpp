#include <ramet/core/check.h>
#include <ramet/train/experiment/run_modules.h>
#include <ramet/train/types.h>

#include <algorithm>

namespace ramet::train {

RunModules::RunModules(ModulePtr model, const std::vector<TaskModule>& task_modules)
    : model_(std::move(model)) {
  for (const auto& [name, module, optimizer, is_constant] : task_modules) {
    RAMET_CHECK(!name.empty() && name.find('.') == std::string::npos &&
                    std::ranges::count(members_, name, &Member::name) == 0,
                "each module of a task needs a name of its own without a dot, which \"{}\" is not", name);
    RAMET_CHECK(module != nullptr, "the task's module \"{}\" is null", name);
    RAMET_CHECK(!is_constant || !optimizer, "the task's module \"{}\" is constant, and so takes no optimizer",
                name);
    // A section that was written in code has yet to get its defaults.
    members_.push_back(
        {name, module,
         optimizer ? std::optional(value::one_of(optimizer_types())->resolve(*optimizer)) : std::nullopt,
         is_constant});
  }
}

void RunModules::fields(nn::Visitor& v) {
  v("model", model_);
  for (Member& member : members_) v(member.path(), member.module);
}

std::map<std::string, nn::Module*, std::less<>> RunModules::by_name() const {
  std::map<std::string, nn::Module*, std::less<>> modules;
  for (const Member& member : members_) modules[member.name] = member.module.get();
  return modules;
}

RunModules RunModules::part(bool with_model, const std::function<bool(const Member&)>& keeps) const {
  RunModules kept(with_model ? model_.ptr() : nullptr);
  std::ranges::copy_if(members_, std::back_inserter(kept.members_), keeps);
  return kept;
}

}  // namespace ramet::train
