#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/nn/module.h>
#include <ramet/train/resume.h>
#include <ramet/train/run_folder.h>
#include <ramet/train/trainer.h>

#include <algorithm>
#include <cmath>

namespace ramet::train {
namespace {

class Trainer {
 public:
  Trainer(const Experiment& experiment, RunFolder& folder, TrainListener& listener)
      : experiment_(experiment),
        config_(experiment.config()),
        folder_(folder),
        listener_(listener),
        replica_(experiment, experiment.device()),
        data_(experiment.describe_data()),
        total_steps_(experiment.total_steps()),
        log_every_(config_["train"]["log_every"].integer()),
        eval_every_(config_["train"].has("eval_every") ? config_["train"]["eval_every"].integer()
                                                       : experiment.steps_per_epoch()),
        save_every_(config_["checkpoint"]["every_steps"].integer()) {}

  void start_afresh() {
    experiment_.load_initial_weights(replica_.model());
    folder_.begin(config_, std::nullopt);
  }

  void resume(const Checkpoint& saved) {
    const std::vector<std::string> changes = check_same_run(saved, config_, data_);
    if (saved.state.step > total_steps_) {
      fail<InputError>("cannot resume from step {}: the config ends the run at step {}", saved.state.step,
                       total_steps_);
    }
    replica_.model().load_state_dict(saved.model);
    replica_.optimizer().load_state_dict(saved.optimizer);
    replica_.meter() = Meter(experiment_.device(), saved.state.unlogged);
    state_ = saved.state;
    saved_step_ = state_.step;
    for (const std::string& change : changes) listener_.on_warning("resuming with a change: " + change);
    folder_.begin(config_, state_);
  }

  int64_t step() const { return state_.step; }

  TrainResult run(int64_t stop_after) {
    data::Loader loader = experiment_.train_loader(state_.step);
    const std::function<double()> recent_loss = [this] {
      const MetricSums sums = read_finite_sums();
      return sums.batches == 0 && state_.train ? state_.train->loss : sums.means().loss;
    };
    // With no step left to take, the end of the run may still be unrecorded.
    if (state_.step == total_steps_) record();
    while (state_.step < std::min(total_steps_, stop_after) && !listener_.should_stop()) {
      replica_.train_step(*loader.next(), state_.step);
      ++state_.step;
      record();
      listener_.on_step(state_.step, recent_loss);
    }
    if (saved_step_ != state_.step) save();
    return {state_, total_steps_, folder_.checkpoint_folder(state_.step)};
  }

 private:
  bool is_due(int64_t interval) const { return state_.step % interval == 0 || state_.step == total_steps_; }

  /// Logs, validates and saves, as far as each is due.
  void record() {
    bool must_save = is_due(save_every_) && saved_step_ != state_.step;
    if (is_due(log_every_)) must_save |= log_training() && state_.step == total_steps_;
    const bool validated = state_.validation && state_.validation->step == state_.step;
    if (experiment_.data().validation && is_due(eval_every_) && !validated) {
      must_save |= validate() || state_.step == total_steps_;
    }
    if (must_save) save();
  }

  /// Returns whether there was anything to log.
  bool log_training() {
    const MetricSums sums = read_finite_sums();
    if (sums.batches == 0) return false;
    state_.train = sums.means();
    replica_.meter() = Meter(experiment_.device());
    write_line("train", *state_.train);
    listener_.on_train_metrics(state_.step, *state_.train, last_learning_rate());
    return true;
  }

  /// Returns whether the score is the best so far.
  bool validate() {
    read_finite_sums();
    const Metrics metrics = replica_.evaluate();
    if (!std::isfinite(metrics.loss)) stop_diverged("the validation loss", metrics.loss, state_.step);
    const bool is_best = !state_.best || metrics.is_better_than(state_.best->metrics);
    state_.validation = Validation{state_.step, metrics};
    if (is_best) state_.best = state_.validation;
    write_line("validation", metrics);
    listener_.on_validation(state_.step, metrics, is_best);
    return is_best;
  }

  double last_learning_rate() const { return replica_.learning_rate(std::max<int64_t>(state_.step - 1, 0)); }

  void write_line(const char* split, const Metrics& metrics) {
    const double epoch =
        static_cast<double>(state_.step) / static_cast<double>(experiment_.steps_per_epoch());
    Json line = Json::Object{{"step", state_.step}, {"split", split}, {"epoch", epoch}};
    const Json values = metrics.to_json();
    for (const auto& [key, value] : values.members()) line.set(key, value);
    line.set("lr", last_learning_rate());
    folder_.log(line);
  }

  void save() {
    state_.unlogged = read_finite_sums();
    const Checkpoint checkpoint{.state = state_,
                                .config = portable_config(config_),
                                .data = data_,
                                .model = replica_.model().state_dict(),
                                .optimizer = replica_.optimizer().state_dict()};
    require_finite(checkpoint.model);
    require_finite(checkpoint.optimizer);
    folder_.save(checkpoint, config_["checkpoint"]["keep"].integer());
    saved_step_ = state_.step;
  }

  MetricSums read_finite_sums() {
    const MetricSums sums = replica_.meter().read();
    if (sums.finite_batches < sums.batches) {
      stop_diverged("the loss", sums.loss, state_.step - sums.batches + sums.finite_batches + 1);
    }
    return sums;
  }

  /// A step can ruin the weights while its own loss is still finite.
  void require_finite(const NamedTensors& tensors) const {
    for (const auto& [name, tensor] : tensors) {
      if (!tensor.is_floating_point() || isfinite(tensor).all().item<bool>()) continue;
      stop_diverged("the tensor " + name, tensor.sum().item<double>(), state_.step);
    }
  }

  [[noreturn]] void stop_diverged(const std::string& what, double value, int64_t step) const {
    const std::string kept =
        saved_step_ ? "The last good checkpoint is " + folder_.checkpoint_folder(*saved_step_).string()
                    : "No checkpoint was saved before that";
    fail("{} is not finite ({}) at step {}; try a lower optimizer.lr, or train.clip_grad_norm. {}", what,
         std::isnan(value) ? "NaN" : "infinity", step, kept);
  }

  const Experiment& experiment_;
  const Json& config_;
  RunFolder& folder_;
  TrainListener& listener_;
  Replica replica_;
  Json data_;
  int64_t total_steps_;
  int64_t log_every_;
  int64_t eval_every_;
  int64_t save_every_;
  RunState state_;
  std::optional<int64_t> saved_step_;
};

}  // namespace

TrainResult train(Json config, const TrainOptions& options, TrainListener& listener) {
  const std::filesystem::path output = config["output"].string();
  // An existing folder is claimed at once. A new one is made only for a config that has passed every check.
  std::optional<RunFolder> folder;
  std::optional<Checkpoint> saved;
  const auto claim_folder = [&] {
    if (!folder.emplace(output).has_checkpoints()) return;
    if (!options.resume) {
      fail<InputError>(
          "{}: the folder already holds checkpoints; add --resume to go on, or choose another "
          "--output",
          output.string());
    }
    saved = folder->read_newest([&](const std::string& problem) { listener.on_warning(problem); });
  };
  if (std::error_code error; std::filesystem::exists(output, error)) claim_folder();
  if (saved) {
    Json& precision = config["train"]["precision"];
    if (precision == "auto") precision = saved->config["train"]["precision"];
  }

  const Experiment experiment(std::move(config));
  const Footprint footprint = dry_run(experiment, /*with_init=*/!saved);
  if (!folder) claim_folder();

  Trainer trainer(experiment, *folder, listener);
  saved ? trainer.resume(*saved) : trainer.start_afresh();
  saved.reset();
  listener.on_start(experiment, footprint, trainer.step());
  return trainer.run(options.stop_after.value_or(experiment.total_steps()));
}

}  // namespace ramet::train
