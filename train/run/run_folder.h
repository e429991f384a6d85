#pragma once

#include <ramet/io/folder_lock.h>
#include <ramet/train/run/run_log.h>
#include <ramet/train/run/saved_checkpoints.h>

#include <future>

namespace ramet::train {

/// The run folder was deleted or moved, or has become unfit to save in. `RunFolder::rescue` can still save.
class RunFolderLost : public Error {
 public:
  using Error::Error;
};

/// The folder that one trainer writes to. It is locked for as long as this lives.
class RunFolder {
 public:
  using Warn = std::function<void(const std::string&)>;

  explicit RunFolder(const std::filesystem::path& folder);

  bool has_checkpoints() const;
  std::filesystem::path checkpoint_folder(int64_t step) const;
  /// The newest that is intact, after a warning for each that is not. If all are damaged, that is an error.
  /// If its best checkpoint is lost, there is a warning, and its state names the best one that is left.
  Checkpoint read_newest(const Warn& warn);

  /// The best score among the intact checkpoints up to the state `newest`, by its monitor.
  std::optional<Validation> find_best(const RunState& newest) const;

  /// Makes the folder ready for a run that starts afresh or goes on from `resumed`, the state that
  /// `read_newest` found. Nothing in it has changed before this.
  void begin(const Json& config, const std::optional<RunState>& resumed);
  RunLog& log() { return *log_; }
  /// Throws `RunFolderLost` unless the path still leads to the folder that was locked.
  void check_held() const;

  /// Then removes all but the best and the `keep` newest.
  void save(const Checkpoint& checkpoint, int64_t keep);
  /// Returns once the tensors may change, and leaves the rest of the save to another thread. It first waits
  /// for the save before.
  void start_saving(Checkpoint checkpoint, int64_t keep);
  /// Waits for that thread, and throws its error.
  void finish_saving();
  /// The same, if there is no need to wait.
  void report_failed_save();
  /// Waits without throwing, for when another error is on its way.
  void outlast_save() const;
  /// Saves into a new run folder beside this one or, failing that, among the temporary files, and returns it.
  std::filesystem::path rescue(Json config, const Checkpoint& checkpoint) const;

 private:
  using Files = std::unique_ptr<io::BufferedFolder>;

  void set_aside(const std::filesystem::path& damaged) const;
  /// Leaves each intact checkpoint up to `last_step` in its step folder, and nothing else under such a name.
  void tidy_checkpoints(int64_t last_step) const;
  Files write_files(const Checkpoint& checkpoint) const;
  void publish(Files files, const RunState& state, int64_t keep);
  void update_links(const RunState& state) const;
  /// Runs a part of a save, and throws `RunFolderLost` for a failure that another folder would not have.
  void while_held(const std::function<void()>& part) const;

  std::filesystem::path folder_;
  std::filesystem::path checkpoints_;
  io::FolderLock lock_;
  std::vector<std::filesystem::path> damaged_;
  std::optional<RunLog> log_;
  std::future<void> saving_;  // Last, since its destructor waits for the thread, which uses the rest.
};

}  // namespace ramet::train
