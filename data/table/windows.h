#pragma once

// Windows over the rows of time series. A window goes by its first row in the `SeriesTable`.

#include <ramet/data/table/series.h>

namespace ramet::data {

struct WindowShape {
  int64_t length = 1;
  /// The first target lies so many rows after the last one of the window.
  int64_t ahead = 1;
  /// The number of targets, which follow each other.
  int64_t steps = 1;

  int64_t last_input(int64_t window) const { return window + length - 1; }
  int64_t first_target(int64_t window) const { return last_input(window) + ahead; }
  int64_t last_target(int64_t window) const { return first_target(window) + steps - 1; }

  friend bool operator==(const WindowShape&, const WindowShape&) = default;
};

struct Windows {
  WindowShape shape;
  /// In order.
  std::vector<int64_t> starts = {};
  /// The rows that may lack a target; empty if none may.
  std::vector<bool> unlabeled = {};
};

/// The windows that have all their targets, `stride` rows apart from the start of a series or the end of a
/// gap. What they leave out is added to `warnings`, and having none is an `InputError`.
Windows labeled_windows(const SeriesTable& series, const WindowShape& shape, int64_t stride,
                        std::vector<bool> unlabeled, std::vector<std::string>& warnings);

/// The windows to predict from: all, or the last one of each series. A series ends before any last rows that
/// are `unlabeled`, which may be empty.
Windows open_windows(const SeriesTable& series, const WindowShape& shape, bool only_last,
                     const std::vector<bool>& unlabeled, std::vector<std::string>& warnings);

/// Holds out the windows that end latest, and trains on those whose targets are all known by the time that
/// the first of them ends. The result counts among `windows.starts`.
SplitIndices split_windows_by_time(const SeriesTable& series, const Windows& windows, const Share& share);

/// The rows from the start of each `chosen` window to its last target, each once and in order.
std::vector<int64_t> rows_in_windows(const Windows& windows, std::span<const int64_t> chosen);

/// A sample is [length, inputs of a row], which is put together only for a batch. Its target has the shape
/// [steps] if there are several. Without `options.target`, every target is 0.
DatasetPtr window_dataset(const SeriesTable& series, Windows windows, const TableEncoding& encoding,
                          const TableOptions& options, std::vector<std::string>& warnings);

/// The scores of the forecast that repeats a window's last known target: "mae" and "rmse", or "accuracy".
/// There are none unless `dataset` is a `window_dataset` whose targets lie ahead, or a subset of one.
std::vector<std::pair<std::string, double>> naive_forecast_scores(const DatasetPtr& dataset);

}  // namespace ramet::data
