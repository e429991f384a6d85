#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/data/table/bins.h>
#include <ramet/data/table/cells.h>
#include <ramet/data/table/dates.h>
#include <ramet/data/table/targets.h>
#include <ramet/data/table/words.h>
#include <ramet/io/text/number_text.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace ramet::data {

namespace {

using Rows = std::span<const int64_t>;
using Counts = std::map<std::string, int64_t>;

constexpr size_t kMostCategories = 1000;
constexpr size_t kMostGuessedClasses = 20;

bool contains(const std::vector<size_t>& columns, size_t column) {
  return std::ranges::find(columns, column) != columns.end();
}

/// In the order of their numbers if all are numbers, else of their bytes.
std::vector<std::string> sorted_names(const Counts& counts) {
  std::vector<std::string> names;
  for (const auto& [name, count] : counts) names.push_back(name);
  const auto number = [](const std::string& name) {
    const std::optional<io::NumberText> parsed = io::parse_number(name, '.');
    return name.empty() ? -HUGE_VAL : parsed ? parsed->value : NAN;
  };
  if (std::ranges::none_of(names, [&](const std::string& name) { return std::isnan(number(name)); })) {
    std::ranges::stable_sort(names, {}, number);
  }
  return names;
}

bool has_target_as_written(const TableOptions& options) {
  return std::ranges::any_of(options.categorical, [&](const std::string& name) {
    return io::loose_key(name) == io::loose_key(options.target);
  });
}

class Fitter {
 public:
  Fitter(const io::Table& table, Rows train_rows, const TableOptions& options,
         std::vector<std::string>& warnings)
      : table_(table),
        cells_(table, options),
        train_rows_(train_rows),
        options_(options),
        categorical_(cells_.find(options.categorical)),
        dates_(cells_.find(options.dates)),
        texts_(cells_.find(options.text)),
        warnings_(warnings) {}

  TableEncoding fit() {
    const size_t target = cells_.find(options_.target);
    TableEncoding encoding{.separator = table_.source().separator};
    check_kinds(target);
    for (const size_t column : feature_columns(target)) {
      std::vector<ColumnEncoding> features = fit_column(column);
      if (features[0].missing == std::ssize(train_rows_)) {
        warn(column, "has no values to train on, and is left out");
      } else if (contains(texts_, column) && !features[0].is_text()) {
        warn(column, "has no word that is in two training rows, and is left out");
      } else {
        std::ranges::move(features, std::back_inserter(encoding.features));
      }
    }
    if (encoding.features.empty()) {
      fail<InputError>("{}: there is no column to learn from, beside the target", table_.source().name);
    }
    encoding.target = has_classes(target) ? fit_classes(target) : fit_numeric_target(target);
    return encoding;
  }

 private:
  std::vector<size_t> feature_columns(size_t target) const {
    std::vector<size_t> ignored = cells_.find(options_.ignore);
    std::vector<size_t> columns = cells_.find(options_.features);
    if (!options_.target_may_be_feature) {
      if (contains(columns, target))
        fail<InputError>("{} is both the target and a feature", cells_.place(target));
      ignored.push_back(target);
    }
    if (columns.empty()) {
      columns.resize(table_.columns().size());
      std::iota(columns.begin(), columns.end(), 0);
    }
    std::erase_if(columns, [&](size_t column) { return contains(ignored, column); });
    return columns;
  }

  void check_kinds(size_t target) const {
    for (const auto& [key, columns] : {std::pair("dates", &dates_), std::pair("text", &texts_)}) {
      for (const size_t column : *columns) {
        const char* other = column == target                                 ? "the target"
                            : contains(categorical_, column)                 ? "in data.categorical"
                            : columns == &dates_ && contains(texts_, column) ? "in data.text"
                                                                             : nullptr;
        if (other) fail<InputError>("{} is both in data.{} and {}", cells_.place(column), key, other);
      }
    }
  }

  std::vector<ColumnEncoding> fit_column(size_t column) {
    if (contains(dates_, column)) return fit_dates(column);
    if (contains(texts_, column)) return {fit_words(table_, column, train_rows_, options_.word_buckets)};
    if (contains(categorical_, column) || !cells_.census(column).is_numeric())
      return {fit_categories(column)};
    ColumnEncoding feature = fit_numeric_feature(column, cells_.numbers(column));
    feature.decimal = cells_.decimal_mark(column);
    return {feature};
  }

  std::vector<ColumnEncoding> fit_dates(size_t column) {
    Dates reader(cells_, dates_, options_);
    const DateColumn& dates = reader.read(column);
    DateEncoding date{.spelling = dates.spelling, .first = NAN, .last = NAN};
    for (const int64_t row : train_rows_) {
      date.first = std::fmin(date.first, dates.seconds[row]);
      date.last = std::fmax(date.last, dates.seconds[row]);
    }
    std::vector<ColumnEncoding> features;
    for (const std::string_view part : useful_date_parts(dates, train_rows_)) {
      const Numbers numbers{date_part_values(dates, part), ""};
      ColumnEncoding& feature = features.emplace_back(
          part == date_part::kWeekday ? fit_weekdays(column, numbers) : fit_numeric_feature(column, numbers));
      feature.missing_indicator &= part == date_part::kTrend;
      date.part = part;
      feature.date = date;
    }
    return features;
  }

  ColumnEncoding fit_weekdays(size_t column, const Numbers& days) const {
    ColumnEncoding encoding{.name = table_.columns()[column]};
    for (int day = 0; day < std::ssize(kWeekdays); ++day) {
      if (std::ranges::any_of(train_rows_, [&](int64_t row) { return days.values[row] == day; }))
        encoding.categories.emplace_back(kWeekdays[day]);
    }
    encoding.missing =
        std::ranges::count_if(train_rows_, [&](int64_t row) { return std::isnan(days.values[row]); });
    if (encoding.missing > 0) encoding.categories.emplace_back();
    return encoding;
  }

  ColumnEncoding fit_numbers(size_t column, const Numbers& numbers) const {
    ColumnEncoding encoding{.name = table_.columns()[column], .unit = numbers.unit};
    double count = 0;
    double squares = 0;
    for (const int64_t row : train_rows_) {  // Welford's method.
      const double value = numbers.values[row];
      if (std::isnan(value)) {
        ++encoding.missing;
        continue;
      }
      const double deviation = value - encoding.mean;
      encoding.mean += deviation / ++count;
      squares += deviation * (value - encoding.mean);
    }
    const double spread = squares > 0 ? std::sqrt(squares / count) : 0;
    encoding.constant = is_rounding(spread, encoding.mean);
    if (!encoding.constant) encoding.std = spread;
    return encoding;
  }

  ColumnEncoding fit_numeric_feature(size_t column, const Numbers& numbers) {
    ColumnEncoding encoding = fit_numbers(column, numbers);
    if (options_.bins > 0) fit_bins(encoding, numbers.values, train_rows_, options_.bins);
    const bool partly_missing = encoding.missing > 0 && encoding.missing < std::ssize(train_rows_);
    encoding.missing_indicator = partly_missing && options_.missing_indicators;
    if (partly_missing && encoding.constant && !encoding.missing_indicator) {
      warn(column, fmt::format("is {:g} or missing, and a missing cell becomes {:g} too; set "
                               "data.missing_indicators for the model to tell them apart",
                               encoding.mean, encoding.mean));
    }
    return encoding;
  }

  ColumnEncoding fit_numeric_target(size_t column) const {
    ColumnEncoding encoding = fit_numbers(column, cells_.numbers(column));
    encoding.decimal = cells_.decimal_mark(column);
    encoding.constant = false;  // Other targets are still to be scored as they are.
    if (options_.probability_targets) {
      encoding.mean = 0;
      encoding.std = 1;
    }
    return encoding;
  }

  Counts count_categories(size_t column, Rows rows) const {
    const bool as_written = contains(categorical_, column);
    Counts counts;
    for (const int64_t row : rows) {
      const std::string_view cell = table_.cell(row, column);
      ++counts[!as_written && io::is_missing(cell) ? "" : category_name(cell)];
    }
    return counts;
  }

  ColumnEncoding fit_categories(size_t column) {
    Counts counts = count_categories(column, train_rows_);
    const int64_t missing = counts.contains("") ? counts[""] : 0;
    const size_t distinct = counts.size();
    if (distinct > kMostCategories) {
      std::vector<std::pair<std::string, int64_t>> commonest(counts.begin(), counts.end());
      std::ranges::stable_sort(commonest, {}, [](const auto& entry) { return -entry.second; });
      counts = Counts(commonest.begin(), commonest.begin() + kMostCategories);
      warn(column, fmt::format("has {} different texts; only the {} commonest become categories", distinct,
                               kMostCategories));
    }
    if (looks_like_identifiers(distinct, std::ssize(train_rows_) - missing)) {
      warn(column,
           "has another text in most rows, as names, ids and dates do; consider data.ignore, data.dates or "
           "data.text");
    }
    warn_of_lookalikes(column, counts);
    return {.name = table_.columns()[column],
            .categories = sorted_names(counts),
            .missing = missing,
            .constant = distinct == 1};
  }

  bool has_classes(size_t column) const {
    if (options_.targets == Meaning::Values) return false;
    if (contains(categorical_, column) || !cells_.census(column).is_numeric()) return true;
    std::vector<double> values = cells_.numbers(column).values;
    if (options_.targets == Meaning::Indices) return true;
    std::erase_if(values, [](double value) { return std::isnan(value); });
    if (std::ranges::any_of(values, [](double value) { return value != std::trunc(value); })) return false;
    std::ranges::sort(values);
    const size_t distinct = values.size() - std::ranges::unique(values).size();
    return distinct <= 2 || distinct <= std::min(kMostGuessedClasses, values.size() / 2);
  }

  ColumnEncoding fit_classes(size_t column) {
    std::vector<int64_t> all_rows(table_.size());
    std::iota(all_rows.begin(), all_rows.end(), 0);
    Counts classes = count_categories(column, all_rows);
    classes.erase("");
    if (classes.size() < 2) {
      fail<InputError>("{} has {}, so there is nothing to learn", cells_.place(column),
                       classes.empty() ? "no values" : "the same value in every row");
    }
    const Counts trained = count_categories(column, train_rows_);
    const auto is_untrained = [&](const auto& entry) { return !trained.contains(entry.first); };
    if (const auto first = std::ranges::find_if(classes, is_untrained); first != classes.end()) {
      warn(column, fmt::format("has the class {} only in rows that are held out", in_quotes(first->first)));
    }
    if (looks_like_identifiers(classes.size(), table_.size())) {
      warn(column,
           fmt::format("has {} classes in {} rows; is it the right target?", classes.size(), table_.size()));
    }
    warn_of_lookalikes(column, classes);
    return {.name = table_.columns()[column], .categories = sorted_names(classes)};
  }

  void warn_of_lookalikes(size_t column, const Counts& counts) {
    std::unordered_map<std::string, std::string_view> seen;
    for (const auto& [name, count] : counts) {
      const auto [other, is_new] = seen.emplace(io::loose_key(name), name);
      if (is_new) continue;
      return warn(column, fmt::format("has both {} and {}, which count as different",
                                      in_quotes(other->second), in_quotes(name)));
    }
  }

  void warn(size_t column, std::string_view remark) {
    warnings_.push_back(fmt::format("{} {}", cells_.place(column), remark));
  }

  const io::Table& table_;
  Cells cells_;
  Rows train_rows_;
  const TableOptions& options_;
  std::vector<size_t> categorical_;
  std::vector<size_t> dates_;
  std::vector<size_t> texts_;
  std::vector<std::string>& warnings_;
};

}  // namespace

TableEncoding fit_table(const io::Table& table, Rows train_rows, const TableOptions& options,
                        std::vector<std::string>& warnings) {
  for (const int64_t row : train_rows) {
    RAMET_CHECK(row >= 0 && row < table.size(), "fit_table: there is no row {} among {}", row, table.size());
  }
  RAMET_CHECK(options.word_buckets > 0, "fit_table: word_buckets is {}", options.word_buckets);
  return Fitter(table, train_rows, options, warnings).fit();
}

std::vector<bool> unlabeled_rows(const Cells& cells, const TableOptions& options) {
  const size_t target = cells.find(options.target);
  const bool as_written = has_target_as_written(options);
  std::vector<bool> unlabeled(cells.table().size());
  for (int64_t row = 0; row < cells.table().size(); ++row) {
    const std::string_view cell = cells.table().cell(row, target);
    unlabeled[row] = as_written ? cell.empty() : io::is_missing(cell);
  }
  return unlabeled;
}

void leave_out_unlabeled(io::Table& table, const TableOptions& options) {
  const Cells cells(table, options);
  const size_t target = cells.find(options.target);
  const std::vector<bool> unlabeled = unlabeled_rows(cells, options);
  const std::vector<std::string> words =
      has_target_as_written(options) ? std::vector<std::string>() : missing_words(table, target);
  table.leave_out([&](int64_t row) { return unlabeled[row]; },
                  words.empty() ? "without a target"
                                : fmt::format("without a target (\"{}\" counts as missing)",
                                              fmt::join(words, R"(" or ")")));
  if (table.size() == 0) fail<InputError>("{} has no values", cells.place(target));
}

}  // namespace ramet::data
