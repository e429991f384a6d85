#include <fmt/format.h>
#include <ramet/cli/signals.h>
#include <ramet/cli/sweep/child.h>
#include <ramet/cli/sweep/runner.h>
#include <ramet/cli/text.h>
#include <ramet/train/sweep/search.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <deque>
#include <map>
#include <thread>
#include <utility>

namespace ramet::cli {
namespace {

using namespace train::sweep;
using Clock = std::chrono::steady_clock;

class Runner {
 public:
  Runner(const Plan& plan, const SweepFolder& folder, const std::vector<Device>& devices)
      : plan_(plan), folder_(folder), slots_(devices.size()) {
    for (size_t i = 0; i < devices.size(); ++i) slots_[i].device = devices[i];
    for (const Trial& trial : plan.trials) {
      for (const SweepRun& run : runs_of(trial, plan.folds)) {
        ++total_;
        if (!folder.result_of(run)) waiting_.push_back(run);
      }
    }
    done_ = total_ - waiting_.size();
  }

  std::vector<Outcome> run() {
    if (done_ > 0) report(fmt::format("{} of {} runs had finished before\n", done_, total_));
    while (is_busy() || (!waiting_.empty() && stop_signal() == 0)) {
      for (Slot& slot : slots_) {
        if (slot.child) collect(slot);
        if (!slot.child && !waiting_.empty() && stop_signal() == 0) start(slot);
      }
      if (stop_signal() != 0 && !std::exchange(is_stopping_, true)) {
        for (const Slot& slot : slots_) {
          if (slot.child) slot.child->ask_to_stop();
        }
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    std::vector<Outcome> outcomes;
    for (const Trial& trial : plan_.trials) {
      Outcome& outcome = outcomes.emplace_back(Outcome{.trial = &trial, .error = errors_[&trial]});
      for (const SweepRun& run : runs_of(trial, plan_.folds)) {
        if (const auto result = folder_.result_of(run)) outcome.results.push_back(*result);
      }
    }
    return outcomes;
  }

 private:
  struct Slot {
    Device device = kCPU;
    std::optional<Child> child;
    SweepRun run;
    Clock::time_point started;
  };

  bool is_busy() const {
    return std::ranges::any_of(slots_, [](const Slot& slot) { return slot.child.has_value(); });
  }

  void start(Slot& slot) {
    slot.run = waiting_.front();
    waiting_.pop_front();
    slot.started = Clock::now();
    folder_.prepare(slot.run);
    // Neither path can then be taken for an option.
    const std::filesystem::path output = std::filesystem::absolute(folder_.path() / slot.run.name());
    std::vector<std::string> arguments{"train",
                                       std::filesystem::absolute(folder_.config_of(*slot.run.trial)).string(),
                                       "--resume",
                                       "--output=" + output.string(),
                                       "--devices=" + slot.device.str(),
                                       fmt::format("--threads={}", folder_.threads())};
    if (slot.run.fold > 0) arguments.push_back(fmt::format("--set=data.fold={}", slot.run.fold));
    slot.child.emplace(arguments, output / "train.log");
  }

  void collect(Slot& slot) {
    const std::optional<std::string> error = slot.child->poll();
    if (!error) return;
    slot.child.reset();
    if (error->empty()) {
      const std::string& name = plan_.monitor.name;
      const double score = folder_.finish(slot.run).scores.find(name).value_or(NAN);
      const double seconds = std::chrono::duration<double>(Clock::now() - slot.started).count();
      return announce(slot, fmt::format("{}, in {}", score_text(name, score), duration_text(seconds)));
    }
    if (stop_signal() != 0) return;
    const Trial* trial = slot.run.trial;
    if (errors_[trial].empty())
      errors_[trial] = slot.run.fold > 0 ? fmt::format("fold {}: {}", slot.run.fold, *error) : *error;
    done_ += std::erase_if(waiting_, [&](const SweepRun& run) { return run.trial == trial; });
    announce(slot, "failed: " + *error);
  }

  void announce(const Slot& slot, const std::string& outcome) {
    const std::string values = values_text(slot.run.trial->values);
    report(fmt::format("[{}/{}] {}{} on {}: {}\n", ++done_, total_, slot.run.name(),
                       values.empty() ? "" : " (" + values + ")", slot.device.str(), outcome));
  }

  const Plan& plan_;
  const SweepFolder& folder_;
  std::vector<Slot> slots_;
  std::deque<SweepRun> waiting_;
  std::map<const Trial*, std::string> errors_;
  size_t total_ = 0;
  size_t done_ = 0;
  bool is_stopping_ = false;
};

}  // namespace

std::vector<Outcome> run_trials(const Plan& plan, const SweepFolder& folder,
                                const std::vector<Device>& devices) {
  return Runner(plan, folder, devices).run();
}

}  // namespace ramet::cli
