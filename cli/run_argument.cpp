#include <ramet/cli/run_argument.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/core/processes.h>
#include <ramet/train/run/folder_kind.h>
#include <ramet/train/serving/model_folder.h>

namespace ramet::cli {

Arguments RunArgument::before(Arguments own) {
  own.insert(own.begin(), {"RUN", &path_,
                           "A run folder (by default its last checkpoint), the folder of a checkpoint or a "
                           "model, or hf://ORG/NAME"});
  own.push_back({"--best", &best_, "Take the run's checkpoint with the best validation score"});
  return own;
}

train::Checkpoint RunArgument::open(const std::vector<std::string>& assignments) {
  const bool speaks = processes::rank() == 0;
  std::optional<train::Validation> better;
  train::Checkpoint checkpoint =
      train::open_checkpoint(path_, {.best = best_,
                                     .assignments = assignments,
                                     .warn = speaks ? warn : nullptr,
                                     .on_better = [&](const train::Validation& best) { better = best; }});
  const train::RunState& state = checkpoint.state;
  step_ = state.step;
  if (better) better_step_ = better->step;
  if (better && speaks) {
    report(fmt::format(
        "note: this is the last step, {} ({}), and step {} has the best validation score ({}); "
        "--best takes that one\n",
        state.step, state.is_validated() ? metrics_text(state.validation->scores) : "not validated",
        better->step, metrics_text(better->scores)));
  }
  return checkpoint;
}

train::Checkpoint RunArgument::open_model(const std::vector<std::string>& assignments) {
  if (!train::hugging_face::is_model_folder(path_)) return open(assignments);
  if (best_)
    fail<InputError>("{}: this is a model folder, and --best chooses among a run's checkpoints", path_);
  return train::hugging_face::as_checkpoint(path_, assignments);
}

std::string RunArgument::step_line() const {
  return step_ ? fmt::format("Using step {} of {}\n", *step_, path_) : "";
}

Result RunArgument::with_step(Result result) const {
  if (step_) result.json.set("step", *step_);
  if (better_step_) result.json.set("best_step", *better_step_);
  return result;
}

}  // namespace ramet::cli
