#include <ramet/core/guards.h>
#include <ramet/nn/module.h>
#include <ramet/train/run_config.h>
#include <ramet/train/run_folder.h>
#include <ramet/train/trained_model.h>

namespace ramet::train {

TrainedModel::TrainedModel(const std::filesystem::path& run, const std::vector<std::string>& assignments)
    : TrainedModel(read_checkpoint(find_checkpoint(run)), assignments) {}

TrainedModel::TrainedModel(const Checkpoint& checkpoint, const std::vector<std::string>& assignments)
    : experiment_(Experiment::without_data(resolve_config(checkpoint.config, assignments), checkpoint)),
      model_(experiment_.make_model(experiment_.device())) {
  const Json& config = experiment_.config();
  blame(config["model"], [&] { model_->load_state_dict(checkpoint.weights(config)); }, "with this config, ");
  model_->eval();
}

Tensor TrainedModel::operator()(const Tensor& inputs) {
  const NoGradGuard no_grad;
  const AutocastGuard autocast(experiment_.precision() == "bf16");
  return (*model_)(inputs.to(experiment_.device()));
}

}  // namespace ramet::train
