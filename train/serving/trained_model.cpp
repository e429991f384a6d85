#include <ramet/core/guards.h>
#include <ramet/core/ops/factories.h>
#include <ramet/nn/detail/tree.h>
#include <ramet/nn/lora.h>
#include <ramet/train/experiment/gpu_settings.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/experiment/weights.h>
#include <ramet/train/run/machine_memory.h>
#include <ramet/train/serving/trained_model.h>

#include <algorithm>

namespace ramet::train {
namespace {

/// Drawing a large model's initial weights takes seconds, which is needless where loading replaces them all.
ModulePtr model_to_load(const Experiment& experiment) {
  ModulePtr model = experiment.make_model(kMeta);
  const std::vector<nn::MemberTensor> members = nn::tensors_of(*model);
  if (std::ranges::count(members, nn::Visitor::Role::Plain, &nn::MemberTensor::role) > 0)
    return experiment.make_model(experiment.device());
  if (experiment.device().is_cpu()) require_room_for_weights(experiment.config()["model"], *model);
  for (const nn::MemberTensor& member : members)
    member.tensor.set_data(zeros_like(member.tensor, experiment.device()));
  return model;
}

}  // namespace

TrainedModel::TrainedModel(const Checkpoint& checkpoint, const std::vector<std::string>& assignments)
    : experiment_(Experiment::without_data(resolve_config(checkpoint.config, assignments), checkpoint)),
      model_(model_to_load(experiment_)) {
  const Json& config = experiment_.config();
  apply_gpu_settings(config["train"]);
  blame(config["model"], [&] { load_weights(*model_, checkpoint.weights(config)); }, "with this config, ");
  nn::merge_lora(*model_);
  model_->eval();
}

Tensor TrainedModel::operator()(const Tensor& inputs) {
  const NoGradGuard no_grad;
  const AutocastGuard autocast(experiment_.precision() == "bf16");
  return (*model_)(inputs.to(experiment_.device()));
}

}  // namespace ramet::train
