#pragma once

#include <ramet/train/run/run_folder.h>

namespace ramet::train {

/// The run folder of a training that is about to start, and the checkpoint that it goes on from. Every
/// process makes the same calls: rank 0 locks the folder and picks the checkpoint, and the others read that
/// one.
class RunClaim {
 public:
  using Warn = std::function<void(const std::string&)>;

  /// Without `resume`, a folder that holds checkpoints is refused.
  RunClaim(std::filesystem::path output, bool resume, Warn warn)
      : output_(std::move(output)), resume_(resume), warn_(std::move(warn)) {}

  void take_if_existing() { claim(/*create=*/false); }
  void take() { claim(/*create=*/true); }

  /// In rank 0, after `take`.
  RunFolder& folder() { return *folder_; }
  std::optional<Checkpoint>& checkpoint() { return checkpoint_; }

 private:
  void claim(bool create);
  void open_folder();

  std::filesystem::path output_;
  bool resume_;
  Warn warn_;
  std::optional<RunFolder> folder_;
  std::optional<Checkpoint> checkpoint_;
};

}  // namespace ramet::train
