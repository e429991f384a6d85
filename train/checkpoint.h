#pragma once

// A checkpoint is a folder of model.safetensors, optimizer.safetensors and state.json.

#include <ramet/train/metrics.h>

namespace ramet::train {

inline constexpr int64_t kCheckpointFormat = 1;

/// The checkpoint's bytes are not those that were saved.
class DamagedCheckpoint : public InputError {
 public:
  using InputError::InputError;
};

struct Validation {
  int64_t step = 0;
  Metrics metrics = {};
};

/// How far a run has come. With the config, the step gives the position in the data, the learning rate and
/// every random number.
struct RunState {
  int64_t step = 0;
  /// Of the steps since the last line of training metrics.
  MetricSums unlogged = {};
  std::optional<Metrics> train = {};  ///< That last line.
  std::optional<Validation> validation = {};
  std::optional<Validation> best = {};

  Json to_json() const;
  static RunState from_json(const Json& json);
};

struct Checkpoint {
  RunState state = {};
  Json config = {};
  /// The sizes and fingerprints of the datasets.
  Json data = {};
  /// Under every name; tied tensors are the same handle.
  NamedTensors model = {};
  NamedTensors optimizer = {};
};

/// Writes the folder atomically.
void write_checkpoint(const std::filesystem::path& folder, const Checkpoint& checkpoint);
/// Verifies every checksum.
Checkpoint read_checkpoint(const std::filesystem::path& folder);
bool is_checkpoint(const std::filesystem::path& folder);
/// Whether `file` is one of the three in a checkpoint.
bool is_checkpoint_file(const std::filesystem::path& file);

}  // namespace ramet::train
