#include <ramet/io/atomic.h>
#include <ramet/io/proto/event_log.h>
#include <ramet/train/run/run_log.h>

#include <cmath>
#include <utility>

namespace ramet::train {
namespace {

using Scalars = std::vector<io::EventLog::Scalar>;

Scalars scalars_of(const Json& line, const Json& timing) {
  const std::string& split = line["split"].string();
  Scalars scalars;
  const auto add = [&](std::string tag, const Json& value) {
    scalars.push_back({std::move(tag), static_cast<float>(value.number())});
  };
  for (const auto& [key, value] : line.members()) {
    if (!value.is_number() || std::isnan(value.number()) || key == "step" || key == "samples") continue;
    // These belong to the step, and would come twice where it has both kinds of line.
    const bool is_position = key == "lr" || key == "epoch";
    if (!is_position) add(std::string(key).append("/").append(split), value);
    if (is_position && split == "train") add(key, value);
  }
  if (const Json* rate = timing.find("samples_per_s")) add("samples_per_s/" + split, *rate);
  return scalars;
}

}  // namespace

RunLog::RunLog(const std::filesystem::path& folder, const RunState& resumed)
    : folder_(folder),
      metrics_(folder / kMetricsFile, resumed.step, resumed.is_validated()),
      timing_(folder / kTimingFile, resumed.step, resumed.is_validated()),
      events_(std::make_unique<io::EventLog>(folder, resumed.step)),
      earlier_samples_(resumed.unlogged.samples),
      lap_start_(Clock::now()) {
  if (resumed.step >= 0) return;
  for (const char* file : {kConfusionFile, kPlotsFile}) std::filesystem::remove(folder / file);
}

RunLog::~RunLog() = default;

void RunLog::start_validation() { training_seconds_ += lap(); }

void RunLog::append(const Json& line) {
  const Json timing = timing_of(line);
  metrics_.append(line);
  timing_.append(timing);
  events_->append(line["step"].integer(), scalars_of(line, timing));
}

void RunLog::set_details(const char* file, int64_t step, Json details) const {
  details.members().insert(details.members().begin(), {"step", step});
  io::write_file(folder_ / file, details.dump() + '\n');
}

void RunLog::sync() {
  metrics_.sync();
  timing_.sync();
  events_->sync();
}

double RunLog::lap() {
  const Clock::time_point start = std::exchange(lap_start_, Clock::now());
  return std::chrono::duration<double>(lap_start_ - start).count();
}

Json RunLog::timing_of(const Json& line) {
  double seconds = lap();
  int64_t samples = line["samples"].integer();
  if (line["split"] == "train") {
    seconds += std::exchange(training_seconds_, 0);
    samples -= std::exchange(earlier_samples_, 0);
  }
  Json timing = Json::Object{{"step", line["step"]}, {"split", line["split"]}, {"seconds", seconds}};
  if (samples > 0 && seconds > 0) timing.set("samples_per_s", static_cast<double>(samples) / seconds);
  return timing;
}

}  // namespace ramet::train
