#include <ramet/core/check.h>
#include <ramet/core/compressed.h>
#include <ramet/core/distributed/packing.h>
#include <ramet/core/ops.h>
#include <ramet/core/processes.h>
#include <ramet/train/experiment/freeze.h>
#include <ramet/train/experiment/resume.h>
#include <ramet/train/loop/ema.h>
#include <ramet/train/loop/fitting.h>
#include <ramet/train/loop/trainer.h>
#include <ramet/train/run/loading.h>
#include <ramet/train/run/machine_memory.h>
#include <ramet/train/run/run_claim.h>

#include <algorithm>
#include <chrono>
#include <cmath>

namespace ramet::train {
namespace {

using Clock = std::chrono::steady_clock;

/// Decides when the team trains and validates, and writes the run folder. There is one, however many
/// replicas.
class Trainer {
 public:
  Trainer(const Experiment& experiment, const Json& data, Team& team, RunFolder& folder,
          TrainListener& listener)
      : experiment_(experiment),
        config_(experiment.config()),
        data_(data),
        team_(team),
        replica_(team.first()),
        folder_(folder),
        listener_(listener),
        total_steps_(experiment.total_steps()),
        log_every_(config_["train"]["log_every"].integer()),
        eval_every_(config_["train"].has("eval_every") ? config_["train"]["eval_every"].integer()
                                                       : experiment.steps_per_epoch()),
        save_every_(config_["checkpoint"]["every_steps"].integer()),
        early_stopping_(config_.find("early_stopping")) {
    if (const Json* minutes = config_["checkpoint"].find("every_minutes")) save_minutes_ = minutes->number();
  }

  /// A save uses the thread pools, which are replaced when the team ends.
  ~Trainer() { folder_.outlast_save(); }
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  void begin(const std::optional<RunState>& resumed) {
    if (resumed) {
      state_ = *resumed;
      saved_step_ = state_.step;
      replica_.meter().reset(state_.unlogged);
      if (state_.validation && state_.best)
        lowest_loss_ = std::min(state_.validation->scores.loss, state_.best->scores.loss);
    }
    const Monitor& monitor = experiment_.scoring().monitor;
    if (state_.best && state_.monitor != monitor) adopt_monitor(monitor);
    state_.monitor = monitor;
    // A metric that is new has not seen the steps that the next line covers.
    for (const OutputMetric& each : experiment_.scoring().metrics) {
      if (state_.unlogged.batches > 0 &&
          std::ranges::count(state_.unlogged.terms, each.name, &ScoreSums::Entry::name) == 0)
        incomplete_metrics_.push_back(each.name);
    }
    folder_.begin(config_, resumed ? std::optional(state_) : std::nullopt);
  }

  TrainResult run(int64_t stop_after) {
    try {
      train_and_save(stop_after);
    } catch (const RunFolderLost& error) {
      const std::string rescued = folder_.rescue(config_, current_checkpoint()).string();
      fail("{}\nStep {} is saved in {}; go on with --resume --output {}", error.what(), state_.step, rescued,
           rescued);
    }
    const bool stopped_early = is_out_of_patience() && state_.step < total_steps_;
    return {.state = state_,
            .total_steps = total_steps_,
            .checkpoint = folder_.checkpoint_folder(state_.step),
            .finished = stopped_early || (state_.step == total_steps_ && !owes_validation()),
            .stopped_early = stopped_early,
            .stop_request = team_.stop_request()};
  }

 private:
  enum class Verdict : uint8_t { Best, NotBest, CutShort };

  /// The best checkpoint is now the best of those that are left, if they have the new score.
  void adopt_monitor(const Monitor& monitor) {
    const bool is_redefined = state_.monitor.options != monitor.options;
    state_.monitor = monitor;
    const std::optional<Validation> found = is_redefined ? std::nullopt : folder_.find_best(state_);
    if (found && std::isfinite(monitor.merit(found->scores))) {
      state_.best = found;
    } else {
      for (Validation* stale : {&*state_.best, &*state_.validation})
        stale->scores = stale->scores.without(monitor.name);
      listener_.on_warning(
          fmt::format("no checkpoint has been scored by the new monitor, so step {} stays the best until the "
                      "next validation",
                      state_.best->step));
    }
    state_.plateau.reset();
    saved_step_is_stale_ = true;
  }

  void train_and_save(int64_t stop_after) {
    std::optional<std::string> data_failure;
    try {
      take_steps(stop_after);
    } catch (const DataFailure& error) {
      if (state_.step == 0) throw;
      data_failure = error.what();
    }
    if (saved_step_ != state_.step || saved_step_is_stale_) save();
    folder_.finish_saving();
    if (data_failure) {
      fail("{}\nStep {} is saved in {}; restore the data, and --resume goes on", *data_failure, state_.step,
           folder_.checkpoint_folder(state_.step).string());
    }
  }

  void take_steps(int64_t stop_after) {
    const std::function<double()> recent_loss = [this] {
      // Reading the meter would stall a GPU.
      if (team_.device().is_cuda() && state_.train) return state_.train->loss;
      const ScoreSums sums = read_finite_sums();
      return sums.batches == 0 && state_.train ? state_.train->loss : sums.mean_loss();
    };
    // The end of the run may still be unrecorded, and a stop may have cut a validation short.
    if (state_.step == total_steps_) {
      record();
    } else if (state_.step > 0 && owes_validation() && validate() != Verdict::CutShort) {
      save();
    }
    while (state_.step < std::min(total_steps_, stop_after) && !is_out_of_patience() &&
           team_.stop_request() == 0) {
      team_.train_step();
      ++state_.step;
      record();
      listener_.on_step(state_.step, recent_loss);
    }
  }

  bool owes_validation() const {
    return experiment_.data().validation && is_due(eval_every_) && !state_.is_validated();
  }

  bool is_due(int64_t interval) const { return state_.step % interval == 0 || state_.step == total_steps_; }

  bool is_time_to_save() const {
    using Minutes = std::chrono::duration<double, std::ratio<60>>;
    return save_minutes_ && Minutes(Clock::now() - saved_at_).count() >= *save_minutes_;
  }

  bool is_out_of_patience() const {
    return early_stopping_ != nullptr && state_.plateau &&
           state_.plateau->validations >= (*early_stopping_)["patience"].integer();
  }

  /// Logs, validates and saves, as far as each is due.
  void record() {
    folder_.report_failed_save();
    bool must_save = (is_due(save_every_) || is_time_to_save()) && saved_step_ != state_.step;
    if (is_due(log_every_)) must_save |= log_training() && state_.step == total_steps_;
    if (owes_validation()) must_save |= validate() == Verdict::Best || state_.step == total_steps_;
    if (must_save) save();
  }

  /// Returns whether there was anything to log.
  bool log_training() {
    folder_.check_held();
    const ScoreSums sums = read_finite_sums();
    if (sums.batches == 0) return false;
    // A task may update its model only now and then, and the line then waits for a loss.
    if (sums.loss_weight == 0 && !experiment_.task().uses_loss()) {
      if (state_.step == total_steps_ && !state_.train)
        listener_.on_warning("the task never updated the model with a weight above 0");
      return false;
    }
    state_.train = finish_sums(sums, experiment_.scoring().metrics);
    for (const std::string& name : std::exchange(incomplete_metrics_, {}))
      state_.train = state_.train->without(name);
    std::erase_if(state_.train->others, [](const Scores::Entry& score) { return std::isnan(score.value); });
    replica_.meter().reset();
    write_line("train", *state_.train);
    listener_.on_train_metrics(state_.step, *state_.train, last_learning_rate());
    return true;
  }

  Verdict validate() {
    read_finite_sums();
    folder_.log().start_validation();
    const std::optional<Evaluation> evaluation = team_.evaluate();
    if (!evaluation) return Verdict::CutShort;
    folder_.check_held();
    const auto& [scores, confusions, plots] = *evaluation;
    if (!std::isfinite(scores.loss)) stop_diverged("the validation loss", scores.loss, state_.step);
    const bool is_best = !state_.best || state_.monitor.prefers(scores, state_.best->scores);
    state_.validation = Validation{state_.step, scores};
    if (is_best) state_.best = state_.validation;
    if (early_stopping_ != nullptr) track_plateau(scores);
    if (!confusions.counts().empty())
      folder_.log().set_details(kConfusionFile, state_.step, confusions.to_json());
    if (!plots.empty()) folder_.log().set_details(kPlotsFile, state_.step, Json::Object{{"plots", plots}});
    write_line("validation", scores);
    listener_.on_validation(state_.step, scores, is_best);
    warn_of_undefined(scores);
    warn_if_stopping_too_soon(scores);
    lowest_loss_ = std::min(lowest_loss_, scores.loss);
    return is_best ? Verdict::Best : Verdict::NotBest;
  }

  void track_plateau(const Scores& scores) {
    const double score = state_.monitor.merit(scores);
    if (!std::isfinite(score) && !state_.plateau) return;
    if (!state_.plateau ||
        (std::isfinite(score) && score > state_.plateau->score + (*early_stopping_)["min_delta"].number())) {
      state_.plateau = Plateau{.score = score};
    } else {
      ++state_.plateau->validations;
    }
  }

  void warn_of_undefined(const Scores& scores) {
    if (has_warned_of_undefined_) return;
    for (const std::string& warning : undefined_scores(scores, state_.monitor)) {
      listener_.on_warning(warning);
      has_warned_of_undefined_ = true;
    }
  }

  /// With a rare class, the accuracy can stand still for long while the model learns.
  void warn_if_stopping_too_soon(const Scores& scores) {
    if (!is_out_of_patience() || state_.step == total_steps_) return;
    const std::string name = state_.monitor.name_in(scores);
    if (name == "loss" || (name == kAccuracy && scores.find(kAccuracy) == 1) || scores.loss >= lowest_loss_)
      return;
    listener_.on_warning(fmt::format(
        "early stopping ends the run because the {} has not improved, but the validation loss is still "
        "falling ({:.4g} to {:.4g}); to go on, set monitor to loss or raise early_stopping.patience, and add "
        "--resume",
        name, lowest_loss_, scores.loss));
  }

  double last_learning_rate() const { return replica_.learning_rate(std::max<int64_t>(state_.step - 1, 0)); }

  void write_line(const char* split, const Scores& scores) {
    const double epoch =
        static_cast<double>(state_.step) / static_cast<double>(experiment_.steps_per_epoch());
    Json line = Json::Object{{"step", state_.step}, {"split", split}, {"epoch", epoch}};
    const Json values = scores.to_json();
    for (const auto& [key, value] : values.members()) line.set(key, value);
    line.set("lr", last_learning_rate());
    folder_.log().append(line);
  }

  /// Its tensors are the live ones.
  Checkpoint current_checkpoint() {
    state_.unlogged = read_finite_sums();
    Checkpoint checkpoint{.state = state_,
                          .config = portable_config(config_),
                          .data = data_,
                          .model = replica_.model().state_dict(),
                          .task = replica_.modules().saved_members().state_dict(),
                          .preprocessing = experiment_.preprocessing(),
                          .samples = experiment_.samples(),
                          .frozen = names_to_store_once(config_, replica_.model())};
    team_.add_split_state(checkpoint);
    checkpoint.fetch = [this, fetch = checkpoint.fetch,
                        state = checkpoint.optimizer](const Tensor& description) {
      Tensor values = fetch(description);
      for (const auto& [name, tensor] : state) {
        if (tensor.is_same(description)) require_finite({{name, values}});
      }
      return values;
    };
    require_finite(checkpoint.model);
    require_finite(checkpoint.task);
    require_finite(checkpoint.optimizer);
    return checkpoint;
  }

  void save() {
    folder_.start_saving(current_checkpoint(), config_["checkpoint"]["keep"].integer());
    saved_step_ = state_.step;
    saved_step_is_stale_ = false;
    saved_at_ = Clock::now();
  }

  ScoreSums read_finite_sums() {
    const ScoreSums sums = team_.read_training_sums();
    if (sums.finite_batches < sums.batches) {
      stop_diverged("the loss", sums.loss, state_.step - sums.batches + sums.finite_batches + 1);
    }
    return sums;
  }

  /// A step can ruin the weights while its own loss is still finite.
  void require_finite(const NamedTensors& tensors) const {
    for (const auto& [name, tensor] : tensors) {
      if (!tensor.is_floating_point() || tensor.is_meta() || is_compressed(tensor)) continue;
      // A sum is the quickest test, but finite numbers can make it overflow.
      const auto sum = tensor.sum().item<double>();
      if (std::isfinite(sum) || isfinite(tensor).all().item<bool>()) continue;
      stop_diverged("the tensor " + name, sum, state_.step);
    }
  }

  [[noreturn]] void stop_diverged(const std::string& what, double value, int64_t step) const {
    folder_.finish_saving();
    const std::string kept =
        saved_step_ ? "The last good checkpoint is " + folder_.checkpoint_folder(*saved_step_).string()
                    : "No checkpoint was saved before that";
    fail("{} is not finite ({}) at step {}; try a lower optimizer.lr{}, or train.clip_grad_norm. {}", what,
         std::isnan(value) ? "NaN" : "infinity", step,
         replica_.has_several_optimizers() ? ", also in the task" : "", kept);
  }

  const Experiment& experiment_;
  const Json& config_;
  const Json& data_;
  Team& team_;
  Replica& replica_;
  RunFolder& folder_;
  TrainListener& listener_;
  int64_t total_steps_;
  int64_t log_every_;
  int64_t eval_every_;
  int64_t save_every_;
  const Json* early_stopping_;
  std::optional<double> save_minutes_;
  RunState state_;
  /// In validation. Of the scores before a resume, only the last and the best are known.
  double lowest_loss_ = INFINITY;
  std::optional<int64_t> saved_step_;
  std::vector<std::string> incomplete_metrics_;
  bool saved_step_is_stale_ = false;
  bool has_warned_of_undefined_ = false;
  Clock::time_point saved_at_ = Clock::now();
};

/// It lets go of `saved` when all is loaded, since a file that any process still maps takes room on the disk
/// after it is pruned.
TeamSetup resuming_setup(std::optional<Checkpoint>& saved) {
  return {.load_weights = [&saved](nn::Module& model) { load_in_pieces(model, saved->model); },
          .load_task_modules =
              [&saved](const RunModules& modules) {
                RunModules members = modules.saved_members();
                load_in_pieces(members, saved->task);
              },
          .prepare =
              [&saved](Replica& replica) {
                replica.load_optimizer_state(saved->optimizer);
                replica.keep_average(saved->ema);
              },
          .on_ready = [&saved] { saved.reset(); },
          .first_step = saved->state.step};
}

TrainResult train_in_this_process(Json config, const TrainOptions& options, TrainListener& listener) {
  processes::set_timeout(config["train"]["timeout_seconds"].number());
  const auto warn = [&](const std::string& problem) {
    if (processes::rank() == 0) listener.on_warning(problem);
  };
  // An existing folder is claimed at once. A new one is made only for a config that has passed every check.
  RunClaim claim(config["output"].string(), options.resume, warn);
  claim.take_if_existing();
  std::optional<Checkpoint>& saved = claim.checkpoint();
  if (saved) {
    Json& precision = config["train"]["precision"];
    if (precision == "auto") precision = saved->config["train"]["precision"];
  }

  Experiment experiment =
      saved ? Experiment::resuming(std::move(config), *saved) : Experiment(std::move(config));
  std::ranges::for_each(experiment.warnings(), warn);
  // A run keeps its slices where they fit, since other ones would round differently.
  fit_accumulation(experiment, saved ? saved->config["train"]["accumulation_steps"].integer() : 1);
  if (const auto problem = short_ema_warning(experiment.config(), experiment.total_steps())) warn(*problem);
  const Footprint footprint = dry_run(experiment, /*with_init=*/!saved);
  if (experiment.total_steps() > 0)
    require_room_for_steps(experiment.config()["model"], footprint.peak_bytes, experiment.devices());
  const Json data = experiment.describe_data();
  check_same_in_all_processes(experiment.config(), data);
  claim.take();
  if (saved) {
    const std::vector<std::string> changes = check_same_run(*saved, experiment.config(), data);
    if (saved->state.step > experiment.total_steps()) {
      fail<InputError>("cannot resume from step {}: the config ends the run at step {}", saved->state.step,
                       experiment.total_steps());
    }
    for (const std::string& change : changes) warn("resuming with a change: " + change);
  }

  const std::optional<RunState> resumed = saved ? std::optional(saved->state) : std::nullopt;
  TeamSetup setup = saved ? resuming_setup(saved) : fresh_setup(experiment);
  setup.stop_request = [&] { return listener.stop_request(); };
  TrainResult result;
  Team::run(experiment, setup, [&](Team& team) {
    Trainer trainer(experiment, data, team, claim.folder(), listener);
    trainer.begin(resumed);
    listener.on_start(experiment, footprint, team.placement(), setup.first_step);
    result = trainer.run(options.stop_after.value_or(experiment.total_steps()));
  });
  result.stop_request =
      distributed::unpack<int>(processes::exchange(distributed::pack(result.stop_request)).front());
  return result;
}

}  // namespace

TrainResult train(Json config, const TrainOptions& options, TrainListener& listener) {
  TrainResult result;
  processes::run([&] { result = train_in_this_process(std::move(config), options, listener); });
  return result;
}

}  // namespace ramet::train
