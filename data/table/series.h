#pragma once

// A table's rows as time series: their order, and where they break off.

#include <ramet/data/split_kinds.h>
#include <ramet/data/table/cells.h>

namespace ramet::data {

struct SeriesOptions {
  /// Columns. Without the first, the rows are in the file's order. Without the second, there is one series.
  std::string time = {};
  std::string series = {};
  /// Takes each row for one step, whatever time has passed.
  bool ignore_gaps = false;
};

/// What the training file showed of its column of times.
struct TimeAxis {
  /// Unset for a column of numbers.
  std::optional<DateEncoding> date = {};
  /// The usual time from a row to the next, in seconds for dates; 0 if it is not known.
  double interval = 0;

  /// Such as "1 hour" or "0.5".
  std::string span_text(double span) const;
  /// Whether `span` is the interval, as nearly as a month of 28 days is one of 31.
  bool is_one_step(double span) const;
};

struct SeriesTable {
  /// By series, and then by time. That order does not depend on the file's.
  io::Table table;
  /// For each row. Without a column of times, it is the share of its series that has passed.
  std::vector<double> times = {};
  bool has_time_column = false;
  TimeAxis axis = {};

  struct Series {
    /// For messages: `the series "north"`, or `the table`.
    std::string title;
    uint64_t hash = 0;
    Range rows = {};
  };
  std::vector<Series> series = {};
  /// The rows that follow a gap in their series, in order.
  std::vector<int64_t> after_gaps = {};
};

/// `table` has kept its empty rows. `trained` tells how the training file wrote its numbers, and `axis` its
/// times; both may be null. A row without its time or its series is an `InputError`, and so are two rows of
/// one series at the same time.
SeriesTable order_series(io::Table table, const SeriesOptions& series, const TableOptions& options,
                         const TableEncoding* trained, const TimeAxis* axis,
                         std::vector<std::string>& warnings);

/// A table of these rows, which keep their lines.
io::Table rows_of(const io::Table& table, std::span<const int64_t> rows);

}  // namespace ramet::data
