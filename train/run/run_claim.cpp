#include <ramet/core/check.h>
#include <ramet/core/processes.h>
#include <ramet/train/run/run_claim.h>

namespace ramet::train {

namespace fs = std::filesystem;

void RunClaim::claim(bool create) {
  std::error_code error;
  const bool leads = processes::rank() == 0;
  if (leads && !folder_ && (create || fs::exists(output_, error))) open_folder();
  const std::string chosen =
      processes::exchange(leads && checkpoint_ ? fs::absolute(checkpoint_->folder).string() : "").front();
  if (chosen.empty() || checkpoint_) return;
  if (!fs::exists(chosen, error)) {
    fail<InputError>("{}: not found on this machine; to resume, every machine must see the run folder",
                     chosen);
  }
  checkpoint_ = read_checkpoint(chosen);
}

void RunClaim::open_folder() {
  if (is_checkpoint(output_)) {
    fail<InputError>(
        "{}: this is one checkpoint, not a run folder; to go on from it, copy it to RUN/checkpoints/last and "
        "give --output RUN --resume",
        output_.string());
  }
  if (!folder_.emplace(output_).has_checkpoints()) return;
  if (!resume_) {
    fail<InputError>(
        "{}: the folder already holds checkpoints; add --resume to go on, or choose another --output",
        output_.string());
  }
  checkpoint_ = folder_->read_newest(warn_);
}

}  // namespace ramet::train
