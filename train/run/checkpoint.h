#pragma once

// A checkpoint is a folder of model.safetensors, optimizer.safetensors, state.json and, if the run has them,
// ema.safetensors for a moving average of the weights, task.safetensors for the task's own modules,
// samples.safetensors and tokenizer.json. Frozen weights may lie beside it: see frozen_files.h.

#include <ramet/train/preprocessing.h>
#include <ramet/train/run/scores.h>

namespace ramet::io {
class BufferedFolder;
}

namespace ramet::train {

/// The newest that can be read. A checkpoint is written in the oldest format that can hold it.
inline constexpr int64_t kCheckpointFormat = 2;

struct SampleRecord;
/// Null where the data type has no sample keys, and in checkpoints of Ramet 0.1.
using SampleRecordPtr = std::shared_ptr<const SampleRecord>;

/// The checkpoint's bytes are not those that were saved.
class DamagedCheckpoint : public InputError {
 public:
  using InputError::InputError;
};

struct Validation {
  int64_t step = 0;
  Scores scores = {};
};

/// For early stopping: how long the score has failed to improve.
struct Plateau {
  double score = 0;         ///< The last that counted as an improvement: a `Monitor::merit`.
  int64_t validations = 0;  ///< Since then.
};

/// How far a run has come. With the config, the step gives the position in the data, the learning rate and
/// every random number.
struct RunState {
  int64_t step = 0;
  /// Of the steps since the last line of training metrics.
  ScoreSums unlogged = {};
  std::optional<Scores> train = {};  ///< That last line.
  std::optional<Validation> validation = {};
  std::optional<Validation> best = {};
  std::optional<Plateau> plateau = {};
  /// What `best` and `plateau` go by.
  Monitor monitor = {};

  /// Whether `validation` is of this very step.
  bool is_validated() const { return validation && validation->step == step; }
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
  /// The moving average of `model`; empty if the run keeps none.
  NamedTensors ema = {};
  /// The task's own modules. Their optimizers' state is in `optimizer`.
  NamedTensors task = {};
  Preprocessing preprocessing = {};
  SampleRecordPtr samples = {};
  /// Where it was read from.
  std::filesystem::path folder = {};
  /// Gives the values of a tensor that is on `meta` because the replicas hold it between them.
  std::function<Tensor(const Tensor&)> fetch = {};
  /// For writing: the names in `model` and `ema` that go beside the folder, where later checkpoints share
  /// them.
  std::vector<std::string> frozen = {};

  /// The weights to use: those that validation scores under `settings`, by default the run's own config.
  const NamedTensors& weights(const Json& settings) const;
  const NamedTensors& weights() const { return weights(config); }
};

/// Whether any step, of this run or before it, may have shaped the weights.
inline bool may_be_trained(const Checkpoint& checkpoint) {
  return checkpoint.state.step > 0 || checkpoint.config.has("init");
}

/// Writes the folder atomically.
void write_checkpoint(const std::filesystem::path& folder, const Checkpoint& checkpoint);
/// The same up to the folder's `commit`, which no longer needs the tensors.
void add_checkpoint_files(io::BufferedFolder& folder, const Checkpoint& checkpoint);
/// Verifies every checksum. The tensors map the files read-only, and take no memory until they are read.
Checkpoint read_checkpoint(const std::filesystem::path& folder);
/// All but the model's and the optimizer's tensors, whose files need not be there.
Checkpoint read_checkpoint_state(const std::filesystem::path& folder);
/// The weights in a checkpoint's model.safetensors or ema.safetensors, with the frozen ones that belong to
/// it.
NamedTensors read_weights_file(const std::filesystem::path& file);
/// Removes the files of frozen weights that no checkpoint in the folder `checkpoints` needs.
void remove_unused_frozen_files(const std::filesystem::path& checkpoints);
/// Only the state, verified. It is absent if that cannot be read.
std::optional<RunState> peek_state(const std::filesystem::path& folder);
bool is_checkpoint(const std::filesystem::path& folder);
/// Whether a file of a checkpoint is as it was saved.
bool has_its_checksum(const std::filesystem::path& file);
/// Whether `file` is one of those in a checkpoint.
bool is_checkpoint_file(const std::filesystem::path& file);
/// The same, or a file of frozen weights: an output must replace neither.
bool is_needed_by_checkpoint(const std::filesystem::path& file);

}  // namespace ramet::train
