#include <ramet/cli/arguments.h>
#include <ramet/cli/launch.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/train/run_config.h>
#include <ramet/train/run_folder.h>
#include <ramet/train/team.h>

#include <cmath>

namespace ramet::cli {
namespace {

class Eval final : public Command {
 public:
  std::string name() const override { return "eval"; }
  std::string summary() const override { return "Measure a trained model on the validation data"; }
  Arguments arguments() override { return overrides_.after({run_argument(run_)}); }

  Result run() override {
    return in_every_process([this] { return measure(); });
  }

 private:
  Result measure() {
    const train::Checkpoint checkpoint = train::read_checkpoint(train::find_checkpoint(run_));
    const train::Experiment experiment(train::resolve_config(checkpoint.config, overrides_.apply()),
                                       checkpoint);
    if (!experiment.data().validation) {
      fail<InputError>(
          "{}: nothing was held out, since the config has no data.validation; name some data with "
          R"(--set 'data.validation={{"inputs": "FILE", "targets": "FILE"}}')",
          run_);
    }
    const train::Metrics metrics = train::evaluate(experiment, checkpoint.weights(experiment.config()));
    RAMET_CHECK(std::isfinite(metrics.loss), "the validation loss is not finite ({})", metrics.loss);

    Json json = metrics.to_json();
    json.set("step", checkpoint.state.step);
    return {json, fmt::format("Step {}, {} samples: {}\n", checkpoint.state.step,
                              with_commas(metrics.samples), metrics_text(metrics))};
  }

  std::string run_;
  Overrides overrides_;
};

}  // namespace

std::unique_ptr<Command> eval_command() { return std::make_unique<Eval>(); }

}  // namespace ramet::cli
