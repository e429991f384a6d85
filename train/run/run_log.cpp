#include <ramet/io/atomic.h>
#include <ramet/io/proto/event_log.h>
#include <ramet/train/run/run_log.h>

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
    if (!value.is_number() || key == "step" || key == "samples") continue;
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
    : confusion_file_(folder / kConfusionFile),
      metrics_(folder / kMetricsFile, resumed.step, resumed.is_validated()),
      timing_(folder / kTimingFile, resumed.step, resumed.is_validated()),
      events_(std::make_unique<io::EventLog>(folder, resumed.step)),
      earlier_samples_(resumed.unlogged.samples),
      lap_start_(Clock::now()) {
  if (resumed.step < 0) std::filesystem::remove(confusion_file_);
}

RunLog::~RunLog() = default;

void RunLog::start_validation() { training_seconds_ += lap(); }

void RunLog::append(const Json& line) {
  const Json timing = timing_of(line);
  metrics_.append(line);
  timing_.append(timing);
  events_->append(line["step"].integer(), scalars_of(line, timing));
}

void RunLog::set_confusion(int64_t step, Json confusion) const {
  confusion.members().insert(confusion.members().begin(), {"step", step});
  io::write_file(confusion_file_, confusion.dump() + '\n');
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
