#pragma once

#include <ramet/io/folder_lock.h>
#include <ramet/train/checkpoint.h>
#include <ramet/train/run_log.h>

#include <functional>
#include <future>

namespace ramet::train {

/// The checkpoint that RUN means on a command line: a checkpoint folder itself, or a run folder's newest.
std::filesystem::path find_checkpoint(const std::filesystem::path& run);

/// The folder that one trainer writes to. It is locked for as long as this lives.
class RunFolder {
 public:
  explicit RunFolder(const std::filesystem::path& folder);

  bool has_checkpoints() const;
  std::filesystem::path checkpoint_folder(int64_t step) const;
  /// The newest that is intact, after a warning for each that is not. If all are damaged, that is an error.
  Checkpoint read_newest(const std::function<void(const std::string&)>& warn) const;

  /// Makes the folder ready for a run that starts afresh or goes on from `resumed`. Nothing in it has changed
  /// before this.
  void begin(const Json& config, const std::optional<RunState>& resumed);
  RunLog& log() { return *log_; }
  /// Then removes all but the best and the `keep` newest.
  void save(const Checkpoint& checkpoint, int64_t keep);
  /// Copies the tensors to the host, and saves that copy on another thread, once the save before is done.
  void start_saving(Checkpoint checkpoint, int64_t keep);
  /// Waits for that thread, and throws its error.
  void finish_saving();
  /// The same, if there is no need to wait.
  void report_failed_save();
  /// Waits without throwing, for when another error is on its way.
  void outlast_save() const;

 private:
  void update_links(const RunState& state) const;

  std::filesystem::path folder_;
  std::filesystem::path checkpoints_;
  io::FolderLock lock_;
  std::optional<RunLog> log_;
  std::future<void> saving_;  // Last, since its destructor waits for the thread, which uses the rest.
};

}  // namespace ramet::train
