#include <ramet/core/guards.h>
#include <ramet/train/experiment/gpu_settings.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/experiment/sample_layout.h>
#include <ramet/train/experiment/weights.h>
#include <ramet/train/serving/trained_model.h>

namespace ramet::train {

TrainedModel::TrainedModel(const Checkpoint& checkpoint, const std::vector<std::string>& assignments)
    : TrainedModel(checkpoint, assignments, load_trained_model) {}

TrainedModel::TrainedModel(const Checkpoint& checkpoint, const std::vector<std::string>& assignments,
                           const Loader& load)
    : experiment_(Experiment::without_data(resolve_config(checkpoint.config, assignments), checkpoint)) {
  apply_gpu_settings(experiment_.config()["train"]);
  model_ = load(experiment_, checkpoint);
}

std::vector<Tensor> TrainedModel::operator()(const data::Batch& inputs) {
  const NoGradGuard no_grad;
  const AutocastGuard autocast(experiment_.precision() == "bf16");
  return experiment_.task().predict(*model_,
                                    select_fields(inputs, experiment_.inputs()).to(experiment_.device()));
}

}  // namespace ramet::train
