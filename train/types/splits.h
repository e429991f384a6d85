#pragma once

// `data.split`: how a data type holds out a share of its training data.

#include <ramet/data/split_kinds.h>
#include <ramet/data/table.h>
#include <ramet/train/types.h>

namespace ramet::train {

Option fold_declaration();
/// `split`, `split_column` and `fold`.
Options split_declarations(const ValueTypePtr& column, const std::string& column_help);

/// What a split may go by.
struct SplitFacts {
  /// What tells the samples apart, wherever they stand. By default that is their `sample_keys`.
  std::function<data::SampleHashes()> keys = {};
  /// Equal for samples with a like target. Unset if the targets make no strata.
  std::function<data::SampleHashes()> strata = {};
  /// A row for each sample, with the `split_column` among its columns or as the only one. Null if the
  /// section names none, or validation data lacks it.
  const io::Table* table = nullptr;
  /// How an earlier run read such a table, if one did.
  const data::TableEncoding* trained = nullptr;
};

/// The section's `split_column`, if the data under `key` has to be read for it. Validation data is read only
/// for its groups.
const Json* split_column(const Json& section, std::string_view key);

/// What `validation` and `fold` ask for.
data::Share checked_share(const Json& section, const DataContext& context);

/// The rows of the training data's two sides. Without a share, all are for training.
data::SplitIndices split_rows(int64_t size, const Json& section, const DataContext& context,
                              const SplitFacts& facts);
/// Makes the sides of `all` from those rows.
data::Split split_of(const data::DatasetPtr& all, const data::SplitIndices& rows, const Json& section,
                     const SplitFacts& facts);
/// Both steps. Without a share, `all` is for training as it is.
data::Split hold_out_share(const data::DatasetPtr& all, const Json& section, const DataContext& context,
                           SplitFacts facts = {});

/// `dataset`, which then knows its groups if the split is by group and `table` has them.
data::DatasetPtr with_groups(const data::DatasetPtr& dataset, const Json& section, const io::Table* table,
                             const data::TableEncoding* trained = nullptr);

/// The `split_column` of those rows of the file under `key` that start in `lines`, if it is needed and there.
std::optional<io::Table> read_split_column(const Json& section, std::string_view key,
                                           const io::CsvOptions& form, const std::vector<int64_t>& lines);

/// Whether the kind of split is one that leaves no choice of other samples, as a time or a fold does.
bool is_fixed_split(const Json& section);
/// "random" for a data type that has no other.
std::string split_kind(const Json& section);
/// 0 without folds.
int64_t fold_of(const Json& section);

}  // namespace ramet::train
