// `ramet init series`

#include <ramet/cli/templates.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/data/table/dates.h>
#include <ramet/data/table/suggest.h>
#include <ramet/data/table/table_file.h>
#include <ramet/data/table/targets.h>
#include <ramet/data/table/windows.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <numeric>

namespace ramet::cli {
namespace {

using train::Json;

/// A linear forecast follows a trend beyond the training data, and the LSTM adds what that misses.
Json series_config(const Json& data, int64_t outputs, int64_t windows) {
  const Json head = Json::Object{{"type", "linear"}, {"out_features", outputs}};
  const Json memory = Json::Object{{"type", "lstm"}, {"hidden_size", 64}, {"output", "last"}};
  const Json both = Json::Object{{"type", "residual"},
                                 {"layers", Json::Array{memory, head}},
                                 {"shortcut", Json::Array{Json::Object{{"type", "flatten"}}, head}}};
  const int64_t batch_size = windows < 10'000 ? 32 : 128;
  const int64_t epochs = std::clamp<int64_t>(3'000 * batch_size / windows, 3, 100);
  return Json::Object{
      {"model", Json::Object{{"type", "sequential"}, {"layers", Json::Array(1, both)}}},
      {"data", data},
      {"optimizer", Json::Object{{"type", "adamw"}, {"lr", 0.005}}},
      {"schedule", Json::Object{{"type", "cosine"}}},
      {"train", Json::Object{{"batch_size", batch_size}, {"epochs", epochs}, {"clip_grad_norm", 1}}},
      {"monitor", "loss"}};
}

/// The options of `data` with those of `--set`, and `window` with what that leaves open.
Json stated_series_data(const TemplateRequest& request, const Json& data) {
  return resolve_template(series_config(data, 1, 1), request.assignments)["data"];
}

std::string likely_time_column(const io::Table& table, const data::TableOptions& options) {
  if (!options.dates.empty()) return options.dates.front();
  for (const char* usual : {"timestamp", "time", "t", "step"}) {
    const auto found = std::ranges::find(table.columns(), usual, io::loose_key);
    if (found != table.columns().end() && *found != options.target) return *found;
  }
  return "";
}

int64_t count_pairs(const io::Table& table, size_t first, size_t second) {
  std::set<std::pair<std::string_view, std::string_view>> pairs;
  for (int64_t row = 0; row < table.size(); ++row)
    pairs.emplace(table.cell(row, first), table.cell(row, second));
  return std::ssize(pairs);
}

/// If times repeat, the column with the fewest values that tells the rows of a time apart.
std::string likely_series_column(const data::Cells& cells, const std::string& time,
                                 const std::string& target) {
  const io::Table& table = cells.table();
  const size_t times = cells.find(time);
  std::string best;
  // A few repeated times are faults of the file, which any column may tell apart by chance.
  if (10 * count_pairs(table, times, times) > 9 * table.size()) return best;
  // A column of measurements tells the rows apart too, but would leave series of a row or two.
  int64_t fewest = table.size() / 4;
  for (size_t column = 0; column < table.columns().size(); ++column) {
    const int64_t values = count_pairs(table, column, column);
    // A few repeated rows do not rule a column out, so that the error names those rows.
    if (values >= fewest || table.columns()[column] == target ||
        100 * count_pairs(table, column, times) < 98 * table.size())
      continue;
    fewest = values;
    best = table.columns()[column];
  }
  return best;
}

/// Whether a column that tells the rows of a time apart only gives that time more exactly.
bool is_part_of_time(const data::Cells& cells, const std::string& name) {
  constexpr std::string_view kParts[] = {"quarter", "month", "week", "day", "hour", "hr", "minute", "time"};
  const data::DateCensus census = data::count_dates(cells.table(), cells.find(name));
  return std::ranges::count(kParts, io::loose_key(name)) > 0 || census.dates > census.others;
}

/// A column of years orders the rows only if a series has one row a year.
data::SeriesOptions yearly_series(const data::Cells& cells, const std::string& target,
                                  const std::string& series) {
  const io::Table& table = cells.table();
  const auto year = std::ranges::find(table.columns(), "year", io::loose_key);
  if (year == table.columns().end() || *year == target) return {.series = series};
  const size_t years = cells.find(*year);
  const std::string likely = series.empty() ? likely_series_column(cells, *year, target) : series;
  if (cells.census(years).numbers < table.size() || (!likely.empty() && is_part_of_time(cells, likely)) ||
      count_pairs(table, years, likely.empty() ? years : cells.find(likely)) < table.size())
    return {.series = series};
  return {.time = *year, .series = likely};
}

data::SeriesOptions choose_series(const data::Cells& cells, const data::TableOptions& options,
                                  const Json& window) {
  data::SeriesOptions chosen{
      .time = window.has("time") ? window["time"].string() : likely_time_column(cells.table(), options),
      .series = window.has("series") ? window["series"].string() : ""};
  if (chosen.time.empty()) {
    chosen = yearly_series(cells, options.target, chosen.series);
  } else if (chosen.series.empty()) {
    chosen.series = likely_series_column(cells, chosen.time, options.target);
    if (!chosen.series.empty() && is_part_of_time(cells, chosen.series)) {
      fail<InputError>(
          "{}: the columns {} and {} each seem to hold a part of the time; join them into one column, or "
          "name the second in data.window.series if its values are series of their own",
          cells.table().source().name, data::in_quotes(chosen.time), data::in_quotes(chosen.series));
    }
  }
  chosen.ignore_gaps = window["gaps"] == "ignore";
  report(chosen.time.empty()
             ? "The rows are taken in the file's order; --set data.window.time=COLUMN orders them.\n"
             : fmt::format("The column {} orders the rows.\n", data::in_quotes(chosen.time)));
  if (!chosen.series.empty())
    report(fmt::format("The column {} tells the series apart.\n", data::in_quotes(chosen.series)));
  return chosen;
}

/// A window is short beside its series, so that there are many.
int64_t likely_window_length(const data::SeriesTable& series) {
  return std::clamp<int64_t>(series.table.size() / std::ssize(series.series) / 4, 1, 24);
}

}  // namespace

Json series_template(const TemplateRequest& request) {
  const std::filesystem::path& file = request.data.value();
  const Json stated_target = stated_value(request, "data", "target");
  const std::optional<std::string> target =
      stated_target.is_string() ? stated_target.string() : request.target;
  io::Table table = data::read_table(file, {.header = request.has_header ? std::optional(true) : std::nullopt,
                                            .known_column = target.value_or(""),
                                            .encoding = request.encoding});
  std::vector<std::string> unsaid;
  data::TableOptions options = data::suggest_options(table, target, unsaid);
  if (!target)
    report(fmt::format("The target is the column {}; --target picks another.\n",
                       data::in_quotes(options.target)));

  Json data = Json::Object{{"type", "csv"},
                           {"train", file.string()},
                           {"target", options.target},
                           {"window", Json::Object{{"length", 1}}},
                           {"validation", 0.2},
                           {"split", "time"}};
  const Json stated = stated_series_data(request, data);
  if (stated.has("date_format")) options.date_formats = stated["date_format"].strings();
  const data::SeriesOptions chosen = choose_series(data::Cells(table, options), options, stated["window"]);
  const data::SeriesTable series =
      data::order_series(std::move(table), chosen, options, nullptr, nullptr, unsaid);

  // Dates and texts would give each step many inputs, and a trend that validation lies beyond.
  std::ranges::move(std::exchange(options.dates, {}), std::back_inserter(options.ignore));
  std::ranges::move(std::exchange(options.text, {}), std::back_inserter(options.ignore));
  std::erase_if(options.ignore,
                [&](const auto& name) { return name == chosen.time || name == chosen.series; });
  for (const std::string& name : options.ignore)
    report(fmt::format("The column {} is ignored.\n", data::in_quotes(name)));

  const data::Cells cells(series.table, options);
  const std::vector<bool> unlabeled = data::unlabeled_rows(cells, options);
  const Json stated_window = stated_value(request, "data", "window");
  const bool has_length = stated_window.is_object() && stated_window.has("length");
  const data::WindowShape shape{
      has_length ? stated["window"]["length"].integer() : likely_window_length(series),
      stated["window"]["ahead"].integer(), stated["window"]["steps"].integer()};
  const int64_t windows = std::ssize(
      data::labeled_windows(series, shape, stated["window"]["stride"].integer(), unlabeled, unsaid).starts);

  std::vector<int64_t> rows(series.table.size());
  std::iota(rows.begin(), rows.end(), 0);
  options.target_may_be_feature = true;
  const data::TableEncoding columns = data::fit_table(series.table, rows, options, unsaid);
  // Counts are numbers to forecast, however few their values.
  const int64_t classes = std::ssize(columns.target.categories);
  const bool is_number = classes == 0 || (cells.census(cells.find(options.target)).texts == 0 &&
                                          (classes > 2 || shape.steps > 1));
  report(fmt::format("{} windows of {} rows, with {} to predict.\n", with_commas(windows), shape.length,
                     is_number ? "a number" : fmt::format("one of {} classes", classes)));

  data["window"].set("length", shape.length);
  if (!chosen.time.empty()) data["window"].set("time", chosen.time);
  if (!chosen.series.empty()) data["window"].set("series", chosen.series);
  if (!request.encoding.empty()) data.set("encoding", request.encoding);
  if (request.has_header) data.set("header", true);
  if (!options.ignore.empty()) data.set("ignore", Json::array_of(options.ignore));
  if (!options.categorical.empty()) data.set("categorical", Json::array_of(options.categorical));
  const bool lacks_targets = std::count(unlabeled.begin(), unlabeled.end(), true) > 0;
  if (lacks_targets || data::needs_missing_indicators(columns, series.table.size()))
    data.set("missing_indicators", true);
  if (lacks_targets) data.set("skip_unlabeled", true);
  Json config = series_config(data, is_number ? shape.steps : classes, windows);
  if (is_number) config.set("loss", Json::Object{{"type", "mse"}});
  return config;
}

}  // namespace ramet::cli
