#pragma once

#include <ramet/data/split_kinds.h>
#include <ramet/data/texts/text_targets.h>

namespace ramet::data {

struct TextBatchOptions {
  int64_t vocab_size = 0;
  int64_t pad_id = 0;
  /// The size that the open dimension "length" is declared with.
  int64_t longest = 1;
  /// Of a target that is a number.
  DType dtype = kFloat32;
};

/// The fields of the batches of `text_rows_dataset`: "input_ids", "attention_mask", perhaps "token_type_ids"
/// and, given an `encoding`, "targets". They are [length], or [sequences, length] for several.
DatasetInfo text_layout(int64_t sequences, bool has_types, const TextTargetEncoding* encoding,
                        const TextBatchOptions& options);

/// A batch is padded at the end, to its longest sequence.
DatasetPtr text_rows_dataset(TextRows rows, std::optional<TextTargets> targets,
                             const TextBatchOptions& options);

/// For each row, a number that it shares with those of a like target: the same classes, or the same tenth of
/// the numbers.
SampleHashes strata_of(const TextTargets& targets);

}  // namespace ramet::data
