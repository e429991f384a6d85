#pragma once

// `predict` on a JSON Lines file of prompts.

#include <ramet/train/serving/text_model.h>

namespace ramet::train {

struct CompletionSettings {
  /// Each line draws from a seed of its own, which follows from this one and the line's place among the
  /// prompts.
  models::SamplingOptions sampling;
  int64_t max_tokens;
  int64_t batch_size;
  /// Whether a plain string is a user's turn.
  bool as_chat;
  std::function<void(const std::string&)> warn;
  std::function<void(int64_t done, int64_t all)> on_progress;
};

/// Whether `input` is named like JSON or JSON Lines, and the model predicts the tokens of a text.
bool takes_prompts(const Checkpoint& checkpoint, const std::filesystem::path& input);

/// Writes JSON Lines or a table, as the name of `output` says. Returns the number of prompts.
int64_t write_completions(TextModel& model, const std::filesystem::path& input,
                          const std::filesystem::path& output, const CompletionSettings& settings);

}  // namespace ramet::train
