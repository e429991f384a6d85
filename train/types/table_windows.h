#pragma once

// `data.window`: what the `csv` type declares, splits, stores and shows of windows over its rows.

#include <ramet/data/table/windows.h>
#include <ramet/train/types.h>

namespace ramet::train {

/// In the `csv` section, and in the `values` of its preprocessing.
inline constexpr const char* kWindowKey = "window";

Option window_declaration();

/// The columns of times and of series that are no features, since no list of the section has them.
std::vector<std::string> ordering_columns(const Json& section);
/// Whether the targets lie after a window, so that those within it are no leak.
bool looks_ahead(const Json& section);
/// The windows that the preprocessing `fitted` was trained on, if it was.
std::optional<data::WindowShape> trained_window(const Json& fitted);
/// Rejects a section whose samples would mean something else than those of `fitted`.
void require_trained_window(const Json& section, const Json& fitted);
/// `fitted` is the new run's preprocessing.
void warn_of_other_window(const WarmStart& start, const Json& fitted, std::vector<std::string>& warnings);
/// For `ramet check`.
std::string window_text(const Json& fitted);

/// The windows of a file with targets.
class TableWindows {
 public:
  /// `fitted` and `trained` tell how an earlier file was written, if one was read. With `is_fitted_anew`, the
  /// time from row to row is this file's own. The references must outlive it.
  TableWindows(io::Table table, const Json& section, const data::TableOptions& options, const Json& fitted,
               const data::TableEncoding* trained, bool is_fitted_anew, std::vector<std::string>& warnings);

  const io::Table& table() const { return series_.table; }
  std::vector<int64_t> all() const;
  /// Of the windows. Without a share, all are for training.
  data::SplitIndices split(const DataContext& context) const;
  std::vector<int64_t> rows_of(std::span<const int64_t> windows) const;
  /// Adds to the preprocessing what a run that trains on these windows must remember. `start` may be null.
  void store(std::span<const int64_t> trained_on, const WarmStart* start, Json& fitted) const;
  /// Warns of those of these windows whose targets are no later than the ones that were trained on.
  void warn_unless_later(std::span<const int64_t> validation, const Json& fitted) const;
  data::DatasetPtr dataset(const data::TableEncoding& encoding) const;

 private:
  /// Of each window; none unless the split is by group and the file has the column.
  data::SampleHashes groups() const;

  const Json& section_;
  const data::TableOptions& options_;
  const data::TableEncoding* trained_;
  std::vector<std::string>& warnings_;
  data::SeriesTable series_;
  data::Windows windows_;
};

/// The windows of the INPUT of `predict`. `options` has no target.
void open_window_inputs(io::Table table, const Json& section, const data::TableOptions& options,
                        const Json& fitted, const data::TableEncoding& encoding, PredictionInputs& inputs);

}  // namespace ramet::train
