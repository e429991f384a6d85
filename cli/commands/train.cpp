#include <fmt/format.h>
#include <ramet/cli/arguments.h>
#include <ramet/cli/launch.h>
#include <ramet/cli/progress.h>
#include <ramet/cli/signals.h>
#include <ramet/cli/text.h>
#include <ramet/train/experiment/run_config.h>

#include <csignal>

namespace ramet::cli {
namespace {

class InterruptibleProgress final : public Progress {
 public:
  int stop_request() override { return stop_signal(); }
};

Result summarize(const train::TrainResult& trained) {
  const train::RunState& state = trained.state;
  Json json = Json::Object{{"step", state.step},
                           {"total_steps", trained.total_steps},
                           {"finished", trained.finished},
                           {"stopped_early", trained.stopped_early},
                           {"checkpoint", trained.checkpoint.string()}};
  json.set("metrics", state.to_json()["metrics"]);
  const std::string outcome =
      trained.finished
          ? fmt::format("Finished at step {}{}", state.step,
                        trained.stopped_early ? ", early: validation has stopped improving" : "")
          : fmt::format("Stopped at step {} of {}; --resume goes on", state.step, trained.total_steps);
  return {
      .json = json,
      .text = fmt::format("{}\nCheckpoint: {}\n{}", outcome, trained.checkpoint.string(), scores_text(state)),
      .status = trained.stop_request != 0 ? kSignalStatusBase + trained.stop_request : 0};
}

class Train final : public Command {
 public:
  std::string name() const override { return "train"; }
  std::string summary() const override { return "Train a model and write its run folder"; }
  std::string example() const override {
    return "net.json --devices cuda:0-7 --set optimizer.lr=1e-3 --resume";
  }

  Arguments arguments() override {
    return overrides_.after(
        {config_argument(config_),
         {"-o,--output", &output_, "The run folder; by default runs/ and the config's name", "RUN"},
         {"--resume", &options_.resume, "Go on from the last checkpoint, or start afresh if there is none"},
         {"--stop-after", &options_.stop_after, "End at this step, with a checkpoint", "STEP"}});
  }

  Result run() override {
    catch_stop_signals();
    // Ctrl-C also ends the `tee` of a pipeline, and the checkpoint must still be written.
    std::signal(SIGPIPE, SIG_IGN);
    return in_every_process([this] { return train_and_summarize(); });
  }

 private:
  Result train_and_summarize() {
    std::vector<std::string> assignments = overrides_.apply();
    if (output_) assignments.push_back("output=" + Json(*output_).dump());
    InterruptibleProgress progress;
    progress.expect_stop_at(options_.stop_after);
    return summarize(
        train::train(train::load_config(config_, assignments, options_.resume), options_, progress));
  }

  std::string config_;
  std::optional<std::string> output_;
  train::TrainOptions options_;
  Overrides overrides_;
};

}  // namespace

std::unique_ptr<Command> train_command() { return std::make_unique<Train>(); }

}  // namespace ramet::cli
