#include <fmt/format.h>
#include <ramet/core/check.h>
#include <ramet/data/table/dates.h>
#include <ramet/data/table/series.h>
#include <ramet/data/table/split_column.h>
#include <ramet/io/text/csv_layout.h>
#include <ramet/io/text/csv_parts.h>

#include <algorithm>
#include <numeric>

namespace ramet::data {
namespace {

/// Where only its place tells a row's time, an empty one between others is a step whose cells are missing.
void leave_out_empty_rows(io::Table& table, const SeriesOptions& options, const TableEncoding* trained) {
  std::vector<bool> is_empty(table.size(), true);
  for (int64_t row = 0; row < table.size(); ++row) {
    for (size_t column = 0; is_empty[row] && column < table.columns().size(); ++column)
      is_empty[row] = table.cell(row, column).empty();
  }
  const int64_t first = std::find(is_empty.begin(), is_empty.end(), false) - is_empty.begin();
  const int64_t end = is_empty.rend() - std::find(is_empty.rbegin(), is_empty.rend(), false);
  if (first >= end) fail<InputError>("{}: all its rows are empty", table.source().name);
  const bool are_steps = options.time.empty() && options.series.empty();
  table.leave_out([&](int64_t row) { return is_empty[row] && !(are_steps && row > first && row < end); },
                  "without any cell");
  // Empty rows at the end hid a row of totals from the file's reader.
  const auto has_such_category = [](const ColumnEncoding& feature) {
    return std::ranges::any_of(feature.categories, io::is_label_of_totals);
  };
  if (is_empty.back() && (trained == nullptr || std::ranges::none_of(trained->features, has_such_category)))
    io::leave_out_totals(table);
}

void warn_of_unnamed_times(const io::Table& table, std::vector<std::string>& warnings) {
  for (size_t column = 0; column < table.columns().size(); ++column) {
    if (const DateCensus census = count_dates(table, column); census.dates <= 4 * census.others) continue;
    warnings.push_back(fmt::format(
        "{}: the rows are taken in the file's order, and gaps go unnoticed; to go by the column {}, name it "
        "in data.window.time",
        table.source().name, in_quotes(table.columns()[column])));
    return;
  }
}

bool holds_dates(const Cells& cells, size_t column, const TableOptions& options) {
  if (!cells.census(column).is_numeric() || std::ranges::count(cells.find(options.dates), column) > 0)
    return true;
  // As numbers, 20240131 and 20240201 would lie 70 apart.
  return count_dates(cells.table(), column).others == 0;
}

std::vector<double> read_times(const Cells& cells, size_t column, const TableOptions& options,
                               const TimeAxis* trained, TimeAxis& axis) {
  if (trained != nullptr) axis = *trained;
  std::vector<double> times;
  if (trained != nullptr ? axis.date.has_value() : holds_dates(cells, column, options)) {
    Dates reader(cells, cells.find(options.dates), options);
    const DateColumn& dates = reader.read(column, axis.date ? &*axis.date : nullptr);
    times = dates.seconds;
    const auto [first, last] = std::ranges::minmax(times);
    if (!axis.date) axis.date = {std::string(date_part::kTrend), dates.spelling, first, last};
  } else {
    times = cells.numbers(column).values;
  }
  const auto missing = std::ranges::find_if(times, [](double time) { return std::isnan(time); });
  if (missing != times.end())
    cells.reject(missing - times.begin(), column, "counts as missing, and each row needs its time");
  return times;
}

/// One series' rows in the file.
struct SeriesRows {
  std::string_view name;
  uint64_t hash = 0;
  std::vector<int64_t> rows = {};
};

/// In the order of their names.
std::vector<SeriesRows> find_series(const Cells& cells, const std::string& name, const TableOptions& options,
                                    const TableEncoding* trained) {
  const io::Table& table = cells.table();
  if (name.empty()) {
    std::vector<int64_t> all(table.size());
    std::iota(all.begin(), all.end(), 0);
    return {{.name = "", .rows = std::move(all)}};
  }
  const size_t column = cells.find(name);
  for (int64_t row = 0; row < table.size(); ++row) {
    if (table.cell(row, column).empty()) cells.reject(row, column, "is empty, and each row needs its series");
  }
  std::vector<SeriesRows> found;
  std::unordered_map<uint64_t, size_t> places;
  for (int64_t row = 0; const uint64_t hash : groups_in(cells, column, options, trained)) {
    const auto [place, is_new] = places.try_emplace(hash, found.size());
    if (is_new) found.push_back({table.cell(row, column), hash});
    SeriesRows& series = found[place->second];
    series.name = std::min(series.name, table.cell(row, column));
    series.rows.push_back(row++);
  }
  std::ranges::sort(found, {}, &SeriesRows::name);
  return found;
}

/// Times of day that are in order but for one leap pass midnight, and sorting would put the later day first.
void reject_midnight(const Cells& cells, size_t column, const std::vector<double>& times,
                     const std::vector<int64_t>& rows) {
  std::vector<size_t> rises;
  std::vector<size_t> falls;
  for (size_t i = 1; i < rows.size(); ++i) (times[rows[i]] < times[rows[i - 1]] ? falls : rises).push_back(i);
  const std::vector<size_t>& turns = falls.size() < rises.size() ? falls : rises;
  if (turns.size() != 1 || rises.size() == falls.size()) return;
  const int64_t row = rows[turns[0]];
  const int64_t before = rows[turns[0] - 1];
  if (std::abs(times[row] - times[before]) <= io::kSecondsPerDay / 2.0) return;
  cells.reject(row, column,
               fmt::format("seems to be on another day than {}; write the dates too, or take the rows in the "
                           "file's order, without data.window.time",
                           cells.table().where(before)));
}

/// Whether clocks that went back may have shown this time twice, which they do at night.
bool may_repeat_in_autumn(const TimeAxis& axis, double time) {
  constexpr double kHour = 3'600;
  if (!axis.date || !axis.date->spelling.has_local_times) return false;
  const double of_day = std::fmod(time, io::kSecondsPerDay);
  return of_day >= kHour && of_day < 4 * kHour;
}

void sort_by_time(const Cells& cells, const SeriesOptions& options, const TimeAxis& axis,
                  const std::vector<double>& times, SeriesRows& series) {
  if (axis.date && axis.date->spelling.clock_only)
    reject_midnight(cells, cells.find(options.time), times, series.rows);
  const auto time_of = [&](int64_t row) { return times[row]; };
  std::ranges::stable_sort(series.rows, {}, time_of);
  const auto twin = std::ranges::adjacent_find(series.rows, {}, time_of);
  if (twin == series.rows.end()) return;
  cells.reject(
      twin[1], cells.find(options.time),
      fmt::format("is also the time of {}, and a series has one row for each time; {}{}",
                  cells.table().where(twin[0]),
                  options.series.empty() ? "if the table has several, name their column in data.window.series"
                                         : "both are in the series " + in_quotes(series.name),
                  may_repeat_in_autumn(axis, times[*twin])
                      ? ". If the clocks went back then, write the times in UTC or with their offsets"
                      : ""));
}

/// The median, which gaps do not move.
double usual_interval(const SeriesTable& ordered) {
  std::vector<double> spans;
  for (const SeriesTable::Series& series : ordered.series) {
    for (int64_t row = series.rows.first + 1; row < series.rows.first + series.rows.count; ++row)
      spans.push_back(ordered.times[row] - ordered.times[row - 1]);
  }
  if (spans.empty()) return 0;
  const auto middle = spans.begin() + (std::ssize(spans) - 1) / 2;
  std::ranges::nth_element(spans, middle);
  return *middle;
}

std::vector<int64_t> find_gaps(const SeriesTable& ordered) {
  std::vector<int64_t> after_gaps;
  for (const SeriesTable::Series& series : ordered.series) {
    for (int64_t row = series.rows.first + 1; row < series.rows.first + series.rows.count; ++row) {
      if (!ordered.axis.is_one_step(ordered.times[row] - ordered.times[row - 1])) after_gaps.push_back(row);
    }
  }
  return after_gaps;
}

/// Without gaps, nothing else shows that a model of days is given weeks.
void warn_of_other_interval(const SeriesTable& ordered, std::vector<std::string>& warnings) {
  const double own = usual_interval(ordered);
  const double trained = ordered.axis.interval;
  if (own == 0 || (own < 2 * trained && trained < 2 * own)) return;
  warnings.push_back(fmt::format("{}: a step is usually {}, but was {} in training",
                                 ordered.table.source().name, ordered.axis.span_text(own),
                                 ordered.axis.span_text(trained)));
}

}  // namespace

std::string TimeAxis::span_text(double span) const {
  if (!date) return fmt::format("{:g}", span);
  constexpr std::pair<double, const char*> kUnits[] = {{86'400, "day"}, {3'600, "hour"}, {60, "minute"}};
  std::pair<double, const char*> unit{1, "second"};
  const auto* fitting = std::ranges::find_if(kUnits, [&](const auto& each) { return span >= each.first; });
  if (fitting != std::end(kUnits)) unit = *fitting;
  return fmt::format("{:.4g} {}{}", span / unit.first, unit.second, span == unit.first ? "" : "s");
}

bool TimeAxis::is_one_step(double span) const {
  constexpr double kTolerance = 0.2;
  return std::abs(span - interval) <= kTolerance * interval;
}

io::Table rows_of(const io::Table& table, std::span<const int64_t> rows) {
  io::Table taken(table.source(), table.columns());
  std::vector<std::string> cells(table.columns().size());
  for (const int64_t row : rows) {
    for (size_t column = 0; column < cells.size(); ++column) cells[column] = table.cell(row, column);
    taken.add_row(table.line(row), cells);
  }
  return taken;
}

SeriesTable order_series(io::Table table, const SeriesOptions& series, const TableOptions& options,
                         const TableEncoding* trained, const TimeAxis* axis,
                         std::vector<std::string>& warnings) {
  const std::ptrdiff_t known_warnings = std::ssize(table.source().warnings);
  leave_out_empty_rows(table, series, trained);
  warnings.insert(warnings.end(), table.source().warnings.begin() + known_warnings,
                  table.source().warnings.end());
  SeriesTable ordered{.table = {table.source(), {}}, .has_time_column = !series.time.empty()};
  const Cells cells(table, options, trained);
  std::vector<double> times;
  if (ordered.has_time_column) {
    times = read_times(cells, cells.find(series.time), options, axis, ordered.axis);
  } else {
    warn_of_unnamed_times(table, warnings);
  }

  std::vector<int64_t> order;
  for (SeriesRows& each : find_series(cells, series.series, options, trained)) {
    if (ordered.has_time_column) sort_by_time(cells, series, ordered.axis, times, each);
    const Range rows{std::ssize(order), std::ssize(each.rows)};
    ordered.series.push_back(
        {series.series.empty() ? "the table" : "the series " + in_quotes(each.name), each.hash, rows});
    for (const int64_t row : each.rows) {
      order.push_back(row);
      const auto passed = static_cast<double>(std::ssize(order) - rows.first);
      ordered.times.push_back(times.empty() ? passed / static_cast<double>(rows.count) : times[row]);
    }
  }
  ordered.table = std::ranges::is_sorted(order) ? std::move(table) : rows_of(table, order);
  if (!ordered.has_time_column) return ordered;
  if (ordered.axis.interval == 0) ordered.axis.interval = usual_interval(ordered);
  if (series.ignore_gaps) {
    warn_of_other_interval(ordered, warnings);
  } else {
    ordered.after_gaps = find_gaps(ordered);
  }
  return ordered;
}

}  // namespace ramet::data
