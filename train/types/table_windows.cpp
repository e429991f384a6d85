#include <fmt/format.h>
#include <ramet/core/check.h>
#include <ramet/data/subset.h>
#include <ramet/data/table/split_column.h>
#include <ramet/data/table/targets.h>
#include <ramet/io/text/unicode.h>
#include <ramet/train/types/data.h>
#include <ramet/train/types/row_keys.h>
#include <ramet/train/types/splits.h>
#include <ramet/train/types/table_features.h>
#include <ramet/train/types/table_windows.h>
#include <ramet/train/types/warm_start.h>

#include <algorithm>
#include <numeric>

namespace ramet::train {
namespace {

constexpr double kMostWindowRows = 1 << 20;

ValueTypePtr row_count(double least) { return value::integer({.min = least, .max = kMostWindowRows}); }

/// Of the section's `window`, or of the stored one.
data::WindowShape window_shape(const Json& window) {
  return {row_count(1)->resolve(window["length"]).integer(), row_count(0)->resolve(window["ahead"]).integer(),
          row_count(1)->resolve(window["steps"]).integer()};
}

std::string window_shape_text(const std::optional<data::WindowShape>& shape) {
  if (!shape) return "single rows";
  const std::string targets = shape->steps == 1 ? fmt::format("the target {}", shape->ahead)
                                                : fmt::format("the targets {} to {}", shape->ahead,
                                                              shape->last_target(0) - shape->last_input(0));
  return fmt::format("windows of {} rows with {} ahead", shape->length, targets);
}

bool lists_column(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::count(names, io::loose_key(name), io::loose_key) > 0;
}

data::SeriesOptions series_options(const Json& window) {
  return {.time = window.has("time") ? window["time"].string() : "",
          .series = window.has("series") ? window["series"].string() : "",
          .ignore_gaps = window["gaps"] == "ignore"};
}

const Json* stored_time(const Json& fitted) {
  return fitted.has(kWindowKey) ? fitted[kWindowKey].find("time") : nullptr;
}

std::optional<data::TimeAxis> stored_axis(const Json& fitted) {
  const Json* time = stored_time(fitted);
  if (time == nullptr) return std::nullopt;
  data::ColumnEncoding column;
  load_derivation(*time, column);
  return data::TimeAxis{column.date, value::number(kAtLeastZero)->resolve((*time)["interval"]).number()};
}

data::SeriesTable ordered_rows(io::Table table, const Json& section, const data::TableOptions& options,
                               const Json& fitted, const data::TableEncoding* trained, bool is_fitted_anew,
                               std::vector<std::string>& warnings) {
  const data::SeriesOptions series = series_options(section[kWindowKey]);
  std::optional<data::TimeAxis> axis = stored_axis(fitted);
  if (axis && is_fitted_anew) {
    // Only the spelling of the same column's dates carries over.
    axis->interval = 0;
    if (!axis->date || !lists_column({series.time}, fitted[kWindowKey]["time"]["name"].string()))
      axis.reset();
  }
  return data::order_series(std::move(table), series, options, trained, axis ? &*axis : nullptr, warnings);
}

/// The column whose groups a split by group holds out.
const Json& group_column(const Json& section) {
  if (const Json* column = section.find("split_column")) return *column;
  if (const Json* column = section[kWindowKey].find("series")) return *column;
  section["split"].reject("it holds out whole series; name their column in data.window.series");
}

void check_window_options(const Json& section) {
  const Json& window = section[kWindowKey];
  for (const char* key : {"time", "series"}) {
    if (window.has(key) && lists_column({window[key].string()}, section["target"].string()))
      window[key].reject("that column is the target");
  }
  const std::string kind = split_kind(section);
  if (held_out_share(section) > 0 && kind != "time" && kind != "group") {
    section["validation"].reject(
        fmt::format("windows overlap, so a {} split would validate on rows that were trained on; set "
                    "data.split to \"time\", or to \"group\" to hold out whole series",
                    kind));
  }
  const Json* column = section.find("split_column");
  if (column != nullptr && kind != "group" && !lists_column({series_options(window).time}, column->string()))
    column->reject("windows are ordered and split by data.window.time; name the column there");
}

}  // namespace

Option window_declaration() {
  using namespace value;
  const Options options{
      {"length", row_count(1), kRequired, "The rows in a window."},
      {"ahead", row_count(0), 1,
       "How many rows after a window's last its target lies. With 0 it is that row's own, and the target's "
       "column is no feature."},
      {"steps", row_count(1), 1, "How many targets follow each other from there."},
      {"stride", row_count(1), 1, "The rows from one window to the next, in training and validation."},
      {"time", string(), kUnset,
       "The column of dates or numbers that orders the rows; by default the file does."},
      {"series", string(), kUnset, "The column that tells several series apart. No window has rows of two."},
      {"gaps", choice({"split", "ignore"}), "split",
       "Whether windows stop at a gap in the times, or each row counts as one step."},
      {"predict", choice({"all", "last"}), "all",
       "The windows that `predict` takes: all, or the last one of each series.", "", OnResume::Accept}};
  return {kWindowKey, object(options), kUnset,
          "Makes time series of the rows. A sample is then `[length, features]`."};
}

std::vector<std::string> ordering_columns(const Json& section) {
  std::vector<std::string> columns;
  for (const char* key : {"time", "series"}) {
    const Json* name = section.has(kWindowKey) ? section[kWindowKey].find(key) : nullptr;
    const auto has_it = [&](const char* list) {
      return section.has(list) && lists_column(section[list].strings(), name->string());
    };
    if (name != nullptr && std::ranges::none_of(std::array{"features", "dates", "categorical"}, has_it))
      columns.push_back(name->string());
  }
  return columns;
}

bool looks_ahead(const Json& section) {
  return section.has(kWindowKey) && section[kWindowKey]["ahead"].integer() > 0;
}

std::optional<data::WindowShape> trained_window(const Json& fitted) {
  return fitted.has(kWindowKey) ? std::optional(window_shape(fitted[kWindowKey])) : std::nullopt;
}

void require_trained_window(const Json& section, const Json& fitted) {
  const Json* window = section.find(kWindowKey);
  const auto stated = window != nullptr ? std::optional(window_shape(*window)) : std::nullopt;
  if (stated == trained_window(fitted)) return;
  (window != nullptr ? *window : section)
      .reject(fmt::format("the model was trained on {}, not on {}", window_shape_text(trained_window(fitted)),
                          window_shape_text(stated)));
}

void warn_of_other_window(const WarmStart& start, const Json& fitted, std::vector<std::string>& warnings) {
  const Json& earlier = start.source.preprocessing.values;
  const std::optional<data::TimeAxis> before = stored_axis(earlier);
  const std::optional<data::TimeAxis> now = stored_axis(fitted);
  if (before && now && !before->is_one_step(now->interval)) {
    warnings.push_back(fmt::format("a step is {}, but {} was trained on steps of {}",
                                   now->span_text(now->interval), start.key,
                                   before->span_text(before->interval)));
  }
  const bool is_same_shape = trained_window(earlier) == trained_window(fitted);
  if (!is_same_shape) {
    warnings.push_back(fmt::format("the data has {}, but {} was trained on {}",
                                   window_shape_text(trained_window(fitted)), start.key,
                                   window_shape_text(trained_window(earlier))));
  }
  // The samples' keys then differ between the two runs.
  if (start.was_trained && (before.has_value() != now.has_value() || (!now && !is_same_shape))) {
    warnings.push_back(
        fmt::format("cannot tell whether {} was trained on the validation's targets, unless both runs have "
                    "data.window.time",
                    start.key));
  }
}

std::string window_text(const Json& fitted) {
  const std::string shape = window_shape_text(trained_window(fitted));
  const std::optional<data::TimeAxis> axis = stored_axis(fitted);
  if (!axis) return shape + ", in the file's order";
  return fmt::format("{}, in steps of {} by {}", shape, axis->span_text(axis->interval),
                     fitted[kWindowKey]["time"]["name"].string());
}

TableWindows::TableWindows(io::Table table, const Json& section, const data::TableOptions& options,
                           const Json& fitted, const data::TableEncoding* trained, bool is_fitted_anew,
                           std::vector<std::string>& warnings)
    : section_(section),
      options_(options),
      trained_(trained),
      warnings_(warnings),
      series_{.table = {{}, {}}},
      windows_{.shape = window_shape(section[kWindowKey])} {
  check_window_options(section);
  series_ = ordered_rows(std::move(table), section, options, fitted, trained, is_fitted_anew, warnings);
  std::vector<bool> unlabeled;
  if (section["skip_unlabeled"].boolean())
    unlabeled = data::unlabeled_rows(data::Cells(series_.table, options), options);
  windows_ = data::labeled_windows(series_, windows_.shape, section[kWindowKey]["stride"].integer(),
                                   std::move(unlabeled), warnings);
}

data::SampleHashes TableWindows::groups() const {
  if (split_kind(section_) != "group") return {};
  const std::string& name = group_column(section_).string();
  if (held_out_share(section_) == 0 && !lists_column(table().columns(), name)) return {};
  const data::Cells cells(table(), options_, trained_);
  const size_t column = cells.find(name);
  const data::SampleHashes of_rows = data::groups_in(cells, column, options_, trained_);
  for (const data::SeriesTable::Series& series : series_.series) {
    for (int64_t row = series.rows.first + 1; row < series.rows.first + series.rows.count; ++row) {
      if (of_rows[row] == of_rows[row - 1]) continue;
      cells.reject(
          row, column,
          fmt::format("is a second group in {}, and a split by group holds out whole series", series.title));
    }
  }
  data::SampleHashes of_windows(windows_.starts.size());
  std::ranges::transform(windows_.starts, of_windows.begin(), [&](int64_t row) { return of_rows[row]; });
  return of_windows;
}

data::SplitIndices TableWindows::split(const DataContext& context) const {
  const data::Share share = checked_share(section_, context);
  if (share.fraction > 0) {
    return blame(section_["validation"], [&] {
      return split_kind(section_) == "group" ? data::group_split(groups(), share)
                                             : data::split_windows_by_time(series_, windows_, share);
    });
  }
  return {.train = all()};
}

std::vector<int64_t> TableWindows::all() const {
  std::vector<int64_t> indices(windows_.starts.size());
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

std::vector<int64_t> TableWindows::rows_of(std::span<const int64_t> windows) const {
  return data::rows_in_windows(windows_, windows);
}

void TableWindows::store(std::span<const int64_t> trained_on, const WarmStart* start, Json& fitted) const {
  const data::WindowShape& shape = windows_.shape;
  Json window = Json::Object{{"length", shape.length}, {"ahead", shape.ahead}, {"steps", shape.steps}};
  if (series_.has_time_column) {
    const Json* earlier =
        start != nullptr && start->was_trained ? stored_time(start->source.preprocessing.values) : nullptr;
    const bool has_same_clock = earlier != nullptr && earlier->has("date") == series_.axis.date.has_value();
    double latest = has_same_clock ? (*earlier)["last_target"].number() : -HUGE_VAL;
    for (const int64_t index : trained_on)
      latest = std::max(latest, series_.times[shape.last_target(windows_.starts[index])]);
    Json time = Json::Object{{"name", section_[kWindowKey]["time"].string()},
                             {"interval", series_.axis.interval},
                             {"last_target", latest}};
    store_derivation({.date = series_.axis.date}, time);
    window.set("time", time);
  }
  fitted.set(kWindowKey, window);
  fitted.set("format_version", 2);
}

void TableWindows::warn_unless_later(std::span<const int64_t> validation, const Json& fitted) const {
  const Json* time = stored_time(fitted);
  if (time == nullptr || !series_.has_time_column || split_kind(section_) == "group") return;
  const double latest = (*time)["last_target"].number();
  const auto early = std::ranges::count_if(validation, [&](int64_t index) {
    return series_.times[windows_.shape.first_target(windows_.starts[index])] <= latest;
  });
  if (early == 0) return;
  warnings_.push_back(
      fmt::format("{}: {} of the {} validation windows have a target that is no later than the last one "
                  "that the weights were trained on, so the score may be better than that of a forecast",
                  table().source().name, early, validation.size()));
}

data::DatasetPtr TableWindows::dataset(const data::TableEncoding& encoding) const {
  if (windows_.shape.steps > 1 && !encoding.target.is_numeric()) {
    section_[kWindowKey]["steps"].reject(fmt::format(
        "several steps take a target of numbers, and {} holds classes; the loss mse makes numbers of counts",
        data::in_quotes(encoding.target.name)));
  }
  const data::DatasetPtr all = data::window_dataset(series_, windows_, encoding, options_, warnings_);
  data::SampleHashes of_windows = groups();
  return of_windows.empty() ? all : data::with_groups(all, std::move(of_windows));
}

void open_window_inputs(io::Table table, const Json& section, const data::TableOptions& options,
                        const Json& fitted, const data::TableEncoding& encoding, PredictionInputs& inputs) {
  std::vector<int64_t> lines(table.size());
  for (int64_t row = 0; row < table.size(); ++row) lines[row] = table.line(row);
  const data::SeriesTable series =
      ordered_rows(std::move(table), section, options, fitted, &encoding, false, inputs.warnings);

  // Rows that wait for their targets are not yet the past.
  std::vector<bool> unlabeled;
  if (std::ranges::count(encoding.features, encoding.target.name, &data::ColumnEncoding::name) > 0) {
    unlabeled = data::unlabeled_rows(data::Cells(series.table, options),
                                     {.target = encoding.target.name, .categorical = options.categorical});
  }
  const Json& window = section[kWindowKey];
  const data::WindowShape shape = window_shape(window);
  data::Windows windows =
      data::open_windows(series, shape, window["predict"] == "last", unlabeled, inputs.warnings);

  std::vector<int64_t> ends;
  RowKeys::Windows named{.ahead = shape.ahead, .steps = shape.steps};
  for (const int64_t start : windows.starts) {
    const int64_t line = series.table.line(ends.emplace_back(shape.last_input(start)));
    named.last_rows.push_back(std::ranges::lower_bound(lines, line) - lines.begin());
  }
  std::vector<std::string> kept =
      section.has("keep") ? section["keep"].strings() : std::vector<std::string>();
  for (const char* key : {"time", "series"}) {
    if (window.has(key) && !lists_column(kept, window[key].string()))
      kept.insert(kept.begin(), window[key].string());
  }
  RowKeys keys(std::move(kept), std::move(named));
  keys.add(data::rows_of(series.table, ends));
  inputs.key = keys;
  if (shape.ahead > 0) inputs.key_name = "last_row";
  inputs.dataset = data::window_dataset(series, std::move(windows), encoding, options, inputs.warnings);
}

}  // namespace ramet::train
