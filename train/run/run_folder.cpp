#include <ramet/core/check.h>
#include <ramet/core/compressed.h>
#include <ramet/io/files/buffered_folder.h>
#include <ramet/train/run/machine_memory.h>
#include <ramet/train/run/run_folder.h>

#include <algorithm>
#include <unordered_map>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;

void point_link(const fs::path& link, const std::string& target) {
  if (fs::is_directory(fs::symlink_status(link))) io::remove_folder(link);
  try {
    io::write_symlink(link, target);
  } catch (const Error&) {
    // File systems refuse links with many different errors. Any other trouble shows again here.
    if (fs::is_symlink(link)) fs::remove(link);
    io::write_file(link, target + '\n');
  }
}

/// A GPU empties into the host's memory much faster than into a file. Tensors on the CPU are never copied:
/// that would nearly double a run's memory, and writing to the system's buffers is almost as quick.
bool is_worth_copying(const Checkpoint& checkpoint) {
  int64_t bytes = 0;
  for (const NamedTensors* tensors :
       {&checkpoint.model, &checkpoint.optimizer, &checkpoint.ema, &checkpoint.task}) {
    for (const NamedTensor& entry : *tensors) {
      // Sharded state is gathered one tensor at a time, as the file takes it.
      if (entry.tensor.is_meta()) return false;
      bytes += held_bytes(entry.tensor);
    }
  }
  return !checkpoint.model.empty() && !checkpoint.model.front().tensor.is_cpu() && host_can_spare(bytes);
}

/// Ties stay.
void replace_with_host_copies(NamedTensors& tensors) {
  const NamedTensors originals = tensors;  // Keeps their ids from being reused.
  std::unordered_map<const void*, Tensor> copies;
  for (auto& [name, tensor] : tensors) {
    Tensor& copy = copies[tensor.id()];
    if (!copy.defined()) copy = copy_as_held(tensor, kCPU);
    tensor = copy;
  }
}

/// Creates `stem` or, where that is taken, `stem-2` and so on.
fs::path create_new_folder(const fs::path& stem) {
  io::create_folders(io::folder_of(stem));
  fs::path folder = stem;
  for (int number = 2; !fs::create_directory(folder); ++number)
    folder = fmt::format("{}-{}", stem.string(), number);
  return folder;
}

}  // namespace

RunFolder::RunFolder(const fs::path& folder)
    : folder_(folder), checkpoints_(folder / kCheckpointsFolder), lock_(folder) {
  if (fs::exists(checkpoints_)) return;
  for (const char* name : {kConfigFile, kMetricsFile, kTimingFile, kConfusionFile, kPlotsFile}) {
    if (fs::exists(folder_ / name)) {
      fail<InputError>("{}: not a run folder, and a run would overwrite its {}; choose another with --output",
                       folder_.string(), name);
    }
  }
}

bool RunFolder::has_checkpoints() const { return !list_checkpoints(checkpoints_).empty(); }

fs::path RunFolder::checkpoint_folder(int64_t step) const { return checkpoints_ / step_folder_name(step); }

Checkpoint RunFolder::read_newest(const Warn& warn) {
  const DamageHandler on_damage = [&](const SavedStep& saved, const std::string& problem) {
    if (std::ranges::count(damaged_, saved.folder) > 0) return;
    damaged_.push_back(saved.folder);
    warn(problem);
  };
  std::vector<SavedStep> all = list_checkpoints(checkpoints_);
  // A copy whose step is unknown may have been the newest.
  std::ranges::stable_partition(all, [](const SavedStep& saved) { return saved.step < 0; });
  std::optional<Checkpoint> newest;
  for (auto saved = all.begin(); saved != all.end() && !newest; ++saved) {
    try {
      newest = read_checkpoint(saved->folder);
    } catch (const DamagedCheckpoint& error) {
      on_damage(*saved, error.what());
    }
  }
  if (!newest) {
    fail<InputError>(
        "{}: every checkpoint is damaged; to start afresh, remove them or choose another --output",
        checkpoints_.string());
  }
  RunState& state = newest->state;
  if (state.best && state.best->step != state.step) {
    const std::optional<Checkpoint> best = read_best(checkpoints_, state, on_damage);
    const std::optional<Validation> found = best ? best->state.validation : std::nullopt;
    if (!found || found->step != state.best->step) warn(lost_best_text(state, found));
    state.best = found;
  }
  return *std::move(newest);
}

std::optional<Validation> RunFolder::find_best(const RunState& newest) const {
  const std::optional<Checkpoint> best =
      read_best(checkpoints_, newest, [](const SavedStep&, const std::string&) {}, /*keeps_best=*/false);
  return best ? best->state.validation : std::nullopt;
}

void RunFolder::begin(const Json& config, const std::optional<RunState>& resumed) {
  check_held();
  fs::create_directories(checkpoints_);
  io::remove_unfinished_writes(folder_);
  io::remove_unfinished_writes(checkpoints_);
  io::write_file(folder_ / kConfigFile, config.pretty());
  log_.emplace(folder_, resumed.value_or(RunState{.step = -1}));
  if (!resumed) return;
  tidy_checkpoints(resumed->step);
  update_links(*resumed);
}

void RunFolder::set_aside(const fs::path& damaged) const {
  const fs::path aside = checkpoints_ / ("damaged-" + damaged.filename().string());
  io::remove_folder(aside);
  fs::rename(damaged, aside);
}

void RunFolder::tidy_checkpoints(int64_t last_step) const {
  for (const SavedStep& saved : list_checkpoints(checkpoints_)) {
    const fs::path home = checkpoint_folder(saved.step);
    if (saved.step > last_step || std::ranges::count(damaged_, saved.folder) > 0) {
      set_aside(saved.folder);
    } else if (saved.folder != home) {
      // Copying a run with a tool that follows links leaves a folder in the link's place.
      fs::exists(home) ? io::remove_folder(saved.folder) : fs::rename(saved.folder, home);
    }
  }
}

void RunFolder::check_held() const {
  if (!lock_.is_held()) fail<RunFolderLost>("{}: the run folder was deleted or moved", folder_.string());
}

void RunFolder::while_held(const std::function<void()>& part) const {
  check_held();
  try {
    part();
  } catch (const InputError& error) {
    check_held();
    throw RunFolderLost(error.what());
  } catch (const std::exception&) {
    check_held();
    throw;
  }
}

RunFolder::Files RunFolder::write_files(const Checkpoint& checkpoint) const {
  Files files;
  while_held([&] {
    files = std::make_unique<io::BufferedFolder>(checkpoint_folder(checkpoint.state.step));
    add_checkpoint_files(*files, checkpoint);
  });
  return files;
}

void RunFolder::publish(Files files, const RunState& state, int64_t keep) {
  while_held([&] {
    log_->sync();
    files->commit();
  });
  while_held([&] { update_links(state); });
  const std::vector<SavedStep> saved = list_checkpoints(checkpoints_);
  for (auto i = static_cast<size_t>(keep); i < saved.size(); ++i) {
    if (!state.best || saved[i].step != state.best->step)
      while_held([&] { io::remove_folder(saved[i].folder); });
  }
  while_held([&] { remove_unused_frozen_files(checkpoints_); });
  check_held();
}

void RunFolder::save(const Checkpoint& checkpoint, int64_t keep) {
  publish(write_files(checkpoint), checkpoint.state, keep);
}

void RunFolder::start_saving(Checkpoint checkpoint, int64_t keep) {
  finish_saving();
  if (!is_worth_copying(checkpoint)) {
    saving_ = std::async(std::launch::async, &RunFolder::publish, this, write_files(checkpoint),
                         checkpoint.state, keep);
    return;
  }
  for (NamedTensors* tensors : {&checkpoint.model, &checkpoint.optimizer, &checkpoint.ema, &checkpoint.task})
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

fs::path RunFolder::rescue(Json config, const Checkpoint& checkpoint) const {
  outlast_save();
  const auto save_in = [&](const fs::path& stem) {
    fs::path folder = create_new_folder(stem);
    config.set("output", folder.string());
    RunFolder elsewhere(folder);
    elsewhere.begin(config, std::nullopt);
    elsewhere.save(checkpoint, 1);
    return folder;
  };
  const fs::path stem = (folder_ / "").lexically_normal().parent_path().concat("-rescued");
  try {
    return save_in(stem);
  } catch (const std::exception&) {
    return save_in(fs::temp_directory_path() / stem.filename());
  }
}

void RunFolder::update_links(const RunState& state) const {
  point_link(checkpoints_ / kLastLink, step_folder_name(state.step));
  const fs::path best = checkpoints_ / kBestLink;
  if (state.best && fs::exists(checkpoint_folder(state.best->step))) {
    point_link(best, step_folder_name(state.best->step));
  } else if (fs::is_symlink(best) || follow_link_file(best) != best) {
    fs::remove(best);
  }
}

}  // namespace ramet::train
