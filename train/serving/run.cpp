#include <ramet/core/check.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/train/run/folder_kind.h>
#include <ramet/train/run/saved_checkpoints.h>
#include <ramet/train/serving/model_folder.h>
#include <ramet/train/serving/prediction.h>

namespace ramet::train {

Run open_run(const std::filesystem::path& path, const RunOptions& options) {
  Run run;
  run.warn_ = options.warn ? options.warn : [](const std::string& problem) { warn_once(problem, problem); };
  const bool is_folder = hugging_face::is_model_folder(path);
  if (is_folder && options.best)
    fail<InputError>("{}: this is a model folder, and `best` chooses among a run's checkpoints",
                     path.string());
  const auto on_better = [&](const Validation& best) {
    run.warn_(
        fmt::format("{0}: taking the last checkpoint, though step {1} has a better validation score; "
                    "that one is {0}/{2}/{3}",
                    path.string(), best.step, kCheckpointsFolder, kBestLink));
  };
  const Checkpoint checkpoint = is_folder ? hugging_face::as_checkpoint(path)
                                          : open_checkpoint(path, {.best = options.best,
                                                                   .assignments = options.set,
                                                                   .warn = run.warn_,
                                                                   .on_better = on_better});
  run.step_ = checkpoint.state.step;
  run.trained_ = std::make_shared<TrainedModel>(checkpoint, options.set);
  return run;
}

const Json& Run::config() const { return trained_->experiment().config(); }
const Preprocessing& Run::preprocessing() const { return trained_->preprocessing(); }
const std::shared_ptr<nn::Module>& Run::model() const { return trained_->shared_model(); }
const std::vector<data::Field>& Run::inputs() const { return trained_->experiment().inputs(); }
const std::vector<Output>& Run::outputs() const { return trained_->experiment().outputs(); }

Predictions Run::predict(const std::filesystem::path& input) const { return predict_all(input).front(); }

std::vector<Predictions> Run::predict_all(const std::filesystem::path& input) const {
  return train::predict(*trained_, input, warn_);
}

int64_t Run::predict(const std::filesystem::path& input, const std::filesystem::path& output) const {
  return train::predict(*trained_, input, output, warn_).samples;
}

std::vector<Tensor> Run::forward(const data::Batch& inputs) const { return (*trained_)(inputs); }

}  // namespace ramet::train
