#pragma once

#include <ramet/nn/child.h>
#include <ramet/train/task.h>

namespace ramet::train {

/// A run's model and its task's own modules as one tree, so that one `clone` gives a replica all of them.
class RunModules final : public nn::Cloneable<RunModules> {
 public:
  /// A `TaskModule` whose module is a child.
  struct Member {
    std::string name;
    nn::Child<nn::Module> module;
    std::optional<Json> optimizer;
    bool is_constant;

    /// "task.NAME"
    std::string path() const { return "task." + name; }
  };

  /// `model` may be null.
  explicit RunModules(ModulePtr model, const std::vector<TaskModule>& task_modules = {});
  void fields(nn::Visitor& v) override;
  std::string name() const override { return "the task's modules"; }

  nn::Module& model() const { return *model_; }
  const std::vector<Member>& members() const { return members_; }
  /// As `TaskParts` has them.
  std::map<std::string, nn::Module*, std::less<>> by_name() const;
  /// A tree that shares the members that pass `keeps` and, if `with_model`, the model.
  RunModules part(bool with_model, const std::function<bool(const Member&)>& keeps) const;
  /// The members that checkpoints hold.
  RunModules saved_members() const {
    return part(false, [](const Member& member) { return !member.is_constant; });
  }

 private:
  nn::Child<nn::Module> model_;
  std::vector<Member> members_;
};

}  // namespace ramet::train
