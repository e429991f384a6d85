#include <ramet/core/check.h>
#include <ramet/data/chat/samples.h>
#include <ramet/data/completions.h>

namespace ramet::data {

Completions read_completions(const std::filesystem::path& file, const Tokenizer& tokenizer,
                             const CompletionOptions& options) {
  RAMET_CHECK(options.context > 0, "read_completions: context must be at least 1, not {}", options.context);
  LineOptions lines{tokenizer};
  lines.forms.prompt_key = options.prompt_key;
  lines.forms.completion_key = options.completion_key;
  lines.forms.form = "completion";
  lines.context = options.context;
  lines.end_token = options.end_token;
  lines.encoding = options.encoding;
  LineSamples found = read_samples(file, lines);
  Completions result{.vocab_size = found.vocab_size,
                     .longest = found.longest,
                     .warnings = std::move(found.warnings),
                     .keys = std::move(found.keys)};
  for (TokenSequence& sequence : found.sequences)
    result.samples.push_back({std::move(sequence.ids), sequence.edges.front()});
  return result;
}

DatasetPtr completion_dataset(Completions completions, int64_t positions) {
  RAMET_CHECK(positions >= completions.longest, "completion_dataset: a sample has {} positions, more than {}",
              completions.longest, positions);
  Sequences all{.keys = std::move(completions.keys), .vocab_size = completions.vocab_size};
  for (Completions::Sample& sample : completions.samples)
    all.sequences.push_back({std::move(sample.ids), {sample.prompt_size}});
  return sequence_dataset(std::move(all), positions);
}

}  // namespace ramet::data
