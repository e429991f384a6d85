// The modules that an experiment makes, and their initial weights.

#include <ramet/nn/module.h>
#include <ramet/train/architectures/table_columns.h>
#include <ramet/train/experiment/adapter.h>
#include <ramet/train/experiment/experiment.h>
#include <ramet/train/experiment/freeze.h>
#include <ramet/train/experiment/frozen_base.h>
#include <ramet/train/experiment/head.h>
#include <ramet/train/experiment/lora.h>
#include <ramet/train/experiment/weights.h>
#include <ramet/train/run/machine_memory.h>

#include <algorithm>

namespace ramet::train {

ModulePtr Experiment::build_model(Device device, ModelFacts* facts) const {
  const DeviceGuard placement(device);
  ModelBuilder builder = blame(config_["data"], [&] { return ModelBuilder(inputs_, batch_size(), info_); });
  const std::optional<Json> of_table = with_table_columns(config_["model"], preprocessing());
  ModulePtr model = (of_table ? model_types().make(*of_table) : recipe_).build(builder);
  if (facts != nullptr) *facts = builder.facts();
  return model;
}

ModulePtr Experiment::make_model(Device device, const std::function<void(nn::Module&)>& load) const {
  if (!device.is_meta()) require_room_for_weights(config_["model"], *make_model(kMeta));
  const auto build = [&](Device place) {
    manual_seed(seed());
    return build_model(place, nullptr);
  };
  const auto adapt = [&](nn::Module& model, Device place) {
    if (config_.has("lora")) apply_lora(config_, model);
    model.to(place, dtype());
    apply_freeze(config_["freeze"], model);
  };
  if (const std::optional<Compression> format = frozen_format(config_))
    return make_compressed_model({build, adapt, load}, *format, device);
  // Always drawn on the CPU in float32, so that every device and precision starts from the same weights.
  ModulePtr model = build(device.is_meta() ? kMeta : kCPU);
  adapt(*model, device);
  if (load) load(*model);
  return model;
}

void Experiment::load_initial_weights(nn::Module& model) const {
  const Json* init = config_.find("init");
  if (init == nullptr) return;
  const Json& source = (*init)["weights"];
  NamedTensors weights =
      blame(source, [&] { return read_weights(source.string(), frozen_format(config_).has_value()); });
  if (init->has("adapter"))
    weights = with_adapter(std::move(weights), config_, model,
                           /*only_checks=*/std::ranges::any_of(model.parameters(), &Tensor::is_meta));
  const std::vector<std::string> skip = sort_out_weights(config_, model, weights);
  blame(source, [&] { load_weights(model, weights, skip); }, source.string() + ": ");
}

std::shared_ptr<RunModules> Experiment::add_task_modules(const ModulePtr& model, Device device) const {
  const DeviceGuard placement(device.is_meta() ? kMeta : kCPU);
  manual_seed(derive_key(seed(), "task"));
  return blame(config_["task"], [&] {
    std::vector<TaskModule> made = task_->make_modules(task_context(), *model);
    for (TaskModule& each : made) {
      if (each.module == nullptr) continue;
      // The task may hold on to a constant module, whose values must outlast a run on `meta`.
      if (each.is_constant && device.is_meta()) each.module = each.module->clone(kMeta);
      each.module->to(device, dtype());
      if (each.is_constant) each.module->eval();
      if (each.is_constant && !each.module->parameters().empty()) each.module->freeze();
    }
    return std::make_shared<RunModules>(model, made);
  });
}

void Experiment::load_initial_task_modules(const RunModules& modules) const {
  RunModules saved = modules.saved_members();
  if (saved.members().empty() || !config_.has("init")) return;
  const Json& source = config_["init"]["weights"];
  const NamedTensors weights =
      blame(source, [&] { return read_task_weights(source.string(), config_["task"]); });
  if (weights.empty()) return;
  blame(
      source, [&] { load_weights(saved, weights, config_["init"]["skip"].strings()); },
      source.string() + ": ");
}

std::unique_ptr<Loss> Experiment::make_loss(Device device) const {
  if (!task_->uses_loss()) return nullptr;
  return loss_types().make(config_["loss"], {facts_, info_, {dtype(), device}});
}

}  // namespace ramet::train
