#include <ramet/cli/arguments.h>
#include <ramet/cli/data_text.h>
#include <ramet/cli/launch.h>
#include <ramet/cli/run_argument.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/loop/team.h>
#include <ramet/train/run/folder_kind.h>
#include <ramet/train/types/data.h>

#include <algorithm>
#include <cmath>

namespace ramet::cli {
namespace {

/// An assignment in the form of the training data.
std::string validation_example(const Json* train) {
  if (train != nullptr && train->is_string()) return "data.validation=PATH";
  if (train == nullptr || !train->is_object() || !train->has("images"))
    return R"('data.validation={"inputs": "FILE", "targets": "FILE"}')";
  return fmt::format(R"('data.validation={{"images": "FOLDER", {}}}')",
                     train->has("masks") ? R"("masks": "FOLDER")" : R"("labels": "FILE")");
}

class Eval final : public Command {
 public:
  std::string name() const override { return "eval"; }
  std::string summary() const override {
    return "Measure a trained model on its validation data, or on other data";
  }
  std::string example() const override { return "runs/net --best"; }
  Arguments arguments() override {
    return overrides_.after(run_.before(
        {{"DATA", &data_, "A file or a folder like the training data, in place of the run's validation data"},
         text_argument(texts_),
         {"--target", &targets_, "The column with the labels, where DATA has another name for it",
          "COLUMN"}}));
  }

  Result run() override {
    return in_every_process([this] { return measure(); });
  }

 private:
  Result measure() {
    std::vector<std::string> assignments = overrides_.apply();
    if (data_ == "") fail<InputError>("DATA: the path is empty");
    if (data_) assignments.push_back("data.validation=" + Json(*data_).dump());
    assign_columns("text", texts_, assignments);
    assign_columns("target", targets_, assignments);
    const train::Checkpoint checkpoint = run_.open_model(assignments);
    const Json config = train::resolve_config(checkpoint.config, assignments);
    if (train::hugging_face::is_model_folder(run_.path()) &&
        train::validation_source(config["data"]) == nullptr)
      fail<InputError>(
          "{}: a model folder has no data; name some as DATA, or with --set data.validation=PATH",
          run_.path());
    const train::Experiment experiment(config, checkpoint);
    if (!experiment.data().validation) {
      fail<InputError>(
          "{}: nothing was held out, since the config has no data.validation; name some data with --set {}",
          run_.path(), validation_example(experiment.config()["data"].find("train")));
    }
    if (processes::rank() == 0) std::ranges::for_each(experiment.warnings(), warn);
    const train::Evaluation evaluation = train::evaluate(experiment, checkpoint);
    const train::Scores& scores = evaluation.scores;
    RAMET_CHECK(std::isfinite(scores.loss), "the validation loss is not finite ({})", scores.loss);
    std::ranges::for_each(train::undefined_scores(scores), warn);

    Json json = scores.to_json();
    add_class_results(evaluation, json);
    const std::string text = fmt::format(
        "Step {}, {} samples: {}\n{}{}", checkpoint.state.step, with_commas(scores.samples),
        metrics_text(scores), details_text(evaluation), baseline_text(experiment.data().validation, &json));
    return run_.with_step({json, text});
  }

  RunArgument run_;
  std::optional<std::string> data_;
  std::vector<std::string> texts_;
  std::vector<std::string> targets_;
  Overrides overrides_;
};

}  // namespace

std::unique_ptr<Command> eval_command() { return std::make_unique<Eval>(); }

}  // namespace ramet::cli
