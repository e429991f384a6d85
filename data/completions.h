#pragma once

// Prompts and their completions, for a language model that should learn the completions alone.

#include <ramet/data/dataset.h>
#include <ramet/data/tokenizer.h>

namespace ramet::data {

/// The target of a position in a prompt or in padding. It is `cross_entropy`'s default `ignore_index`.
inline constexpr int64_t kIgnoredTarget = -100;

struct CompletionOptions {
  std::string prompt_key = "prompt";
  std::string completion_key = "completion";
  /// The most positions of a sample. A longer one loses its end.
  int64_t context = 1024;
  /// Follows each completion that does not end with it, so that the model learns to stop.
  std::optional<int64_t> end_token = {};
  /// A name for iconv. Without one, the file is in UTF-8, UTF-16 or Windows-1252.
  std::string encoding = {};
};

struct Completions {
  struct Sample {
    std::vector<int32_t> ids;  ///< Of the prompt, then of the completion.
    int64_t prompt_size;
  };

  std::vector<Sample> samples = {};
  int64_t vocab_size = 0;
  /// The positions of the longest sample.
  int64_t longest = 0;
  /// About samples that were cut or left out.
  std::vector<std::string> warnings = {};
  /// Each sample's `sample_key`, which comes from its text alone; or none.
  std::vector<uint64_t> keys = {};
};

/// Reads a JSON Lines file, which has one object a line. A prompt is tokenised apart from its completion, as
/// it will be when generating.
Completions read_completions(const std::filesystem::path& file, const Tokenizer& tokenizer,
                             const CompletionOptions& options = {});

/// Each position's target is the id after it. All samples are padded at the end to `positions`, so no sample
/// depends on the others in its batch.
DatasetPtr completion_dataset(Completions completions, int64_t positions);

}  // namespace ramet::data
