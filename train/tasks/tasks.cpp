#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/nn/module.h>
#include <ramet/train/tasks/tasks.h>
#include <ramet/train/types.h>

namespace ramet::train {
namespace {

void add_built_in_tasks(TaskRegistry& tasks) {
#define RAMET_ADD(name) add_##name##_task(tasks);
  RAMET_BUILT_IN_TASKS(RAMET_ADD)
#undef RAMET_ADD
}

}  // namespace

TaskRegistry& task_types() {
  static TaskRegistry registry("task", add_built_in_tasks);
  return registry;
}

ModulePtr TaskContext::build_model(const Json& section, const std::vector<data::Field>& inputs) const {
  ModelBuilder builder(inputs, config["train"]["batch_size"].integer(), data);
  ModulePtr built = model_types().make(section).build(builder);
  if (on_built) on_built(builder.facts());
  return built;
}

nn::Module& TaskParts::operator[](std::string_view name) const {
  const auto found = modules.find(name);
  RAMET_CHECK(found != modules.end(), "the task's make_modules has made no module \"{}\"", name);
  return *found->second;
}

std::vector<data::Field> Task::inputs(const data::DatasetInfo& data) const {
  std::vector<data::Field> fields = data.all_fields();
  std::erase_if(fields, [](const data::Field& field) { return field.role == data::Field::Role::Target; });
  return fields;
}

Tensor Task::weight(const TaskParts& parts, const data::Batch& batch) const {
  return full({}, batch.size(), parts.options);
}

std::vector<Tensor> Task::predict(nn::Module& model, const data::Batch& inputs) const {
  RAMET_CHECK(inputs.tensors().size() == 1,
              "the model has {} inputs, so its task needs a `predict` of its own", inputs.tensors().size());
  return {model(inputs.tensors().front().tensor)};
}

}  // namespace ramet::train
