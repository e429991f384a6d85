#include <ramet/core/check.h>
#include <ramet/io/atomic.h>
#include <ramet/train/run_folder.h>

#include <algorithm>
#include <charconv>
#include <unordered_map>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStepPrefix = "step-";
constexpr const char* kCheckpointsFolder = "checkpoints";

std::string step_name(int64_t step) { return fmt::format("{}{:08}", kStepPrefix, step); }

/// Newest first. The folders decide, not the link `last`: a crash or a copy may have lost it.
std::vector<int64_t> saved_steps(const fs::path& checkpoints) {
  std::vector<int64_t> steps;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(checkpoints, error)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(kStepPrefix)) continue;
    int64_t step = 0;
    std::from_chars(name.data() + kStepPrefix.size(), name.data() + name.size(), step);
    if (name == step_name(step)) steps.push_back(step);
  }
  std::ranges::sort(steps, std::greater());
  return steps;
}

void point_link(const fs::path& link, const std::string& target) {
  // Copying a run with a tool that follows links leaves a folder in the link's place.
  if (fs::is_directory(fs::symlink_status(link))) io::remove_folder(link);
  io::write_symlink(link, target);
}

/// Ties stay.
void replace_with_host_copies(NamedTensors& tensors) {
  const NamedTensors originals = tensors;  // Keeps their ids from being reused.
  std::unordered_map<const void*, Tensor> copies;
  for (auto& [name, tensor] : tensors) {
    Tensor& copy = copies[tensor.id()];
    if (!copy.defined()) copy = tensor.to(kCPU, /*copy=*/true);
    tensor = copy;
  }
}

}  // namespace

fs::path find_checkpoint(const fs::path& run) {
  std::error_code error;
  if (!fs::exists(run, error)) fail<InputError>("{}: no such run or checkpoint folder", run.string());
  if (!fs::is_directory(run)) fail<InputError>("{}: expected a run or checkpoint folder", run.string());
  if (is_checkpoint(run)) return fs::canonical(run);
  const std::vector<int64_t> steps = saved_steps(run / kCheckpointsFolder);
  if (steps.empty()) fail<InputError>("{}: the folder holds no checkpoint", run.string());
  return run / kCheckpointsFolder / step_name(steps.front());
}

RunFolder::RunFolder(const fs::path& folder)
    : folder_(folder), checkpoints_(folder / kCheckpointsFolder), lock_(folder) {
  if (fs::exists(checkpoints_)) return;
  for (const char* name : {kConfigFile, kMetricsFile, kTimingFile, kConfusionFile}) {
    if (fs::exists(folder_ / name)) {
      fail<InputError>("{}: not a run folder, and a run would overwrite its {}; choose another with --output",
                       folder_.string(), name);
    }
  }
}

bool RunFolder::has_checkpoints() const { return !saved_steps(checkpoints_).empty(); }

fs::path RunFolder::checkpoint_folder(int64_t step) const { return checkpoints_ / step_name(step); }

Checkpoint RunFolder::read_newest(const std::function<void(const std::string&)>& warn) const {
  for (const int64_t step : saved_steps(checkpoints_)) {
    try {
      return read_checkpoint(checkpoint_folder(step));
    } catch (const DamagedCheckpoint& error) {
      warn(error.what());
    }
  }
  fail<InputError>("{}: every checkpoint is damaged; to start afresh, remove them or choose another --output",
                   checkpoints_.string());
}

void RunFolder::begin(const Json& config, const std::optional<RunState>& resumed) {
  fs::create_directories(checkpoints_);
  io::remove_unfinished_writes(folder_);
  io::remove_unfinished_writes(checkpoints_);
  io::write_file(folder_ / kConfigFile, config.pretty());
  log_.emplace(folder_, resumed ? resumed->step : -1, resumed ? resumed->unlogged.samples : 0);
  if (!resumed) return;
  for (const int64_t step : saved_steps(checkpoints_)) {
    if (step <= resumed->step) break;
    const fs::path aside = checkpoints_ / ("damaged-" + step_name(step));
    io::remove_folder(aside);
    fs::rename(checkpoint_folder(step), aside);
  }
  update_links(*resumed);
}

void RunFolder::save(const Checkpoint& checkpoint, int64_t keep) {
  const RunState& state = checkpoint.state;
  log_->sync();
  write_checkpoint(checkpoint_folder(state.step), checkpoint);
  update_links(state);
  const std::vector<int64_t> steps = saved_steps(checkpoints_);
  for (auto i = static_cast<size_t>(keep); i < steps.size(); ++i) {
    if (!state.best || steps[i] != state.best->step) io::remove_folder(checkpoint_folder(steps[i]));
  }
}

void RunFolder::start_saving(Checkpoint checkpoint, int64_t keep) {
  finish_saving();
  for (NamedTensors* tensors : {&checkpoint.model, &checkpoint.optimizer, &checkpoint.ema})
    replace_with_host_copies(*tensors);
  saving_ = std::async(std::launch::async,
                       [this, snapshot = std::move(checkpoint), keep] { save(snapshot, keep); });
}

void RunFolder::finish_saving() {
  if (saving_.valid()) saving_.get();
}

void RunFolder::outlast_save() const {
  if (saving_.valid()) saving_.wait();
}

void RunFolder::report_failed_save() {
  if (saving_.valid() && saving_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    saving_.get();
}

void RunFolder::update_links(const RunState& state) const {
  point_link(checkpoints_ / "last", step_name(state.step));
  if (state.best && fs::exists(checkpoint_folder(state.best->step))) {
    point_link(checkpoints_ / "best", step_name(state.best->step));
  } else if (fs::is_symlink(checkpoints_ / "best")) {
    fs::remove(checkpoints_ / "best");
  }
}

}  // namespace ramet::train
