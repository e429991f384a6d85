#include <ramet/cli/arguments.h>
#include <ramet/cli/signals.h>
#include <ramet/cli/sweep/runner.h>
#include <ramet/cli/sweep/summary.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/core/threads.h>
#include <ramet/io/atomic.h>
#include <ramet/train/config/sources.h>
#include <ramet/train/experiment/devices.h>
#include <ramet/train/sweep/search.h>

#include <fmt/ranges.h>

#include <algorithm>
#include <csignal>

namespace ramet::cli {
namespace {

using namespace train::sweep;

constexpr int64_t kMostFolds = 1000;

/// The config may be whole only with a trial's values, so it is not resolved for this.
std::vector<Device> devices_of(const std::string& file, const std::vector<std::string>& assignments) {
  Json config = train::read_with_bases(file);
  for (const std::string& assignment : assignments) {
    if (assignment.starts_with("train")) train::apply_override(config, assignment);
  }
  const Json* section = config.find("train");
  const Json* stated = section != nullptr && section->is_object() ? section->find("devices") : nullptr;
  const Json list = stated != nullptr && !stated->is_null() ? *stated : Json("auto");
  std::vector<Device> devices = train::blame(
      list, [&] { return train::select_devices(fmt::to_string(fmt::join(list.strings(), ","))); });
  const auto unlike =
      std::ranges::adjacent_find(devices, [](Device a, Device b) { return describe(a) != describe(b); });
  if (unlike != devices.end()) {
    fail<InputError>(
        "{} and {} are of different kinds, so a trial's result would depend on which it got; name "
        "devices of one kind with --devices",
        unlike[0].str(), unlike[1].str());
  }
  return devices;
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(static_cast<int64_t>(count)), noun, count == 1 ? "" : "s");
}

/// Writes the best config and the report, and says where they are.
void add_best(Result& result, const std::vector<Outcome>& ranked, const Plan& plan,
              const SweepFolder& folder) {
  const Trial& best = *ranked.front().trial;
  const std::string config = (folder.path() / kBestConfigFile).string();
  const std::string page = (folder.path() / kReportFile).string();
  io::write_file(config, standalone_config(best).pretty());
  io::write_file(page, sweep_page(ranked, plan, folder).str());
  result.json.set("best", result.json["trials"].elements().front());
  result.json.set("best_config", config);
  result.json.set("report", page);
  result.text += fmt::format("\nBest config: {}\n", config);
  if (plan.folds == 0) result.text += fmt::format("Its run:     {}\n", (folder.path() / best.name).string());
  result.text += fmt::format("Report:      {}\n", page);
}

class Sweep final : public Command {
 public:
  std::string name() const override { return "sweep"; }
  std::string summary() const override {
    return "Search a config's keys, or cross-validate it, and rank the results";
  }
  std::string example() const override {
    return "net.json --vary optimizer.lr=1e-3,1e-2 --folds 5 -o runs/lr";
  }

  Arguments arguments() override {
    return overrides_.after(
        {config_argument(config_),
         {"--vary", &axes_, "A key and its values, or a range LOW..HIGH or log:LOW..HIGH; may repeat",
          "KEY=V1,V2"},
         {"-o,--output", &output_, "The sweep's folder; the same command goes on with one that was cut short",
          "FOLDER"},
         {"--trials", &trials_, "Draw this many trials at random, in place of the whole grid", "N"},
         {"--seed", &seed_, "The seed of those draws; 0 by default", "S"},
         {"--folds", &folds_, "Cross-validate each trial on this many folds", "K"},
         {"--resume", &resume_, "Changes nothing: a sweep always goes on from what its folder holds"}});
  }

  Result run() override {
    const std::vector<Json> values = search();
    const std::vector<std::string> assignments = overrides_.apply();
    const std::vector<Device> devices = devices_of(config_, assignments);
    if (values.size() > 1) report(fmt::format("Checking {}\n", counted(values.size(), "trial")));
    Plan plan = make_plan({config_, assignments, values, folds_.value_or(0), devices.front().str(), warn});

    catch_stop_signals();
    // Ctrl-C also ends the `tee` of a pipeline, and the runs must still save.
    std::signal(SIGPIPE, SIG_IGN);
    const SweepFolder folder(output_, plan,
                             std::max(get_num_threads() / static_cast<int>(devices.size()), 1));
    report(fmt::format("Training {}{}, {} at a time, with {} each\n", counted(values.size(), "trial"),
                       folds_ ? fmt::format(" on {} folds", *folds_) : "", devices.size(),
                       counted(folder.threads(), "thread")));
    std::vector<Outcome> outcomes = run_trials(plan, folder, devices);
    rank(outcomes, plan.monitor);

    Result result{results_json(outcomes, plan, folder), ranking_text(outcomes, plan)};
    const bool is_stopped = std::ranges::any_of(
        outcomes, [](const Outcome& outcome) { return !outcome.is_finished() && outcome.error.empty(); });
    result.json.set("finished", !is_stopped);
    if (is_stopped) {
      result.text += "\nStopped; the same command goes on\n";
      result.status = kSignalStatusBase + stop_signal();
    } else if (outcomes.front().is_finished()) {
      add_best(result, outcomes, plan, folder);
    } else {
      report("error: every trial failed\n");
      result.status = 1;
    }
    io::write_file(folder.path() / kResultsFile, result.json.pretty());
    return result;
  }

 private:
  std::vector<Json> search() const {
    if (output_.empty()) throw InputError("--output: the name is empty");
    if (axes_.empty() && !folds_)
      throw InputError("there is nothing to compare; add --vary KEY=V1,V2 or --folds K");
    if (folds_ && (*folds_ < 2 || *folds_ > kMostFolds))
      fail<InputError>("--folds: expected 2 to {}, found {}", kMostFolds, *folds_);
    if (seed_ && !trials_)
      throw InputError("--seed is for the draws of --trials; the seed of the runs is set with --set seed=S");
    std::vector<Axis> axes(axes_.size());
    std::ranges::transform(axes_, axes.begin(), parse_axis);
    return choose_trials(axes, trials_, seed_.value_or(0));
  }

  std::string config_;
  std::string output_;
  std::vector<std::string> axes_;
  std::optional<int64_t> trials_;
  std::optional<int64_t> seed_;
  std::optional<int64_t> folds_;
  bool resume_ = false;
  Overrides overrides_;
};

}  // namespace

std::unique_ptr<Command> sweep_command() { return std::make_unique<Sweep>(); }

}  // namespace ramet::cli
