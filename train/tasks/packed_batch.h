#pragma once

// Runs a language model on a right-padded batch without its padding. Nothing after a row's last scored target
// can change the loss, so all of that counts as padding.

#include <ramet/core/packed_samples.h>
#include <ramet/train/task.h>

namespace ramet::train {

/// Beside `Task`, the base of a task that packs its batches. One that `has_ignored_targets` then reaches it
/// on the CPU and outside any CUDA graph, and a dry run sizes it by the real tokens.
class PackingTask {
 public:
  virtual ~PackingTask() = default;

  /// The fields of targets [N, ..., T] by which it packs; none if it cannot pack for these parts.
  virtual std::vector<std::string> packed_targets(const TaskParts& parts) const = 0;
};

/// False unless they are on a CPU, since reading them would wait for their device.
bool has_ignored_targets(const Tensor& targets);

/// What one row costs.
struct RowSize {
  int64_t tokens = 0;
  int64_t scored = 0;
};

// A batch is packed by a `field` [..., T] of targets or, for an encoder, by its attention mask.

bool is_packed_by(std::string_view field, const Tensor& values);
std::vector<RowSize> row_sizes(std::string_view field, const Tensor& values);
/// Gives each row of `values` that `size`.
void resize_rows(std::string_view field, const Tensor& values, RowSize size);

/// The scored tokens of a batch, just before the model's head.
struct ScoredTokens {
  /// For the dropout of the head's adapter, and for where they lie in the batch.
  PackedSamples samples;
  Tensor features;  ///< [1, scored, features]
  Tensor targets;   ///< [1, scored]
  const nn::Linear* head;
};

/// For a model on `device` that `models::takes_joined_samples`. `inputs` and `targets` are [N, T], with a row
/// at least. They are read on the CPU; on `meta` they count as wholly scored.
ScoredTokens forward_packed(const nn::Module& model, const Tensor& inputs, const Tensor& targets,
                            Device device);

/// [M]: each row's summed log-probability of its scored `targets` [M, T], differentiably, for any language
/// model on `device`. Unless it has a part of a user's, it does no work on padding and holds few logits at a
/// time. Dropout does not depend on the devices if each sample's rows are adjacent.
Tensor sequence_log_probs(nn::Module& model, const Tensor& inputs, const Tensor& targets, Device device);

}  // namespace ramet::train
