#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/data/table/cells.h>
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

class Fitter {
 public:
  Fitter(const io::Table& table, Rows train_rows, const TableOptions& options,
         std::vector<std::string>& warnings)
      : table_(table),
        cells_(table, options),
        train_rows_(train_rows),
        options_(options),
        categorical_(cells_.find(options.categorical)),
        warnings_(warnings) {}

  TableEncoding fit() {
    const size_t target = cells_.find(options_.target);
    TableEncoding encoding{.separator = table_.source().separator};
    for (const size_t column : feature_columns(target)) {
      const bool numeric = !contains(categorical_, column) && cells_.census(column).is_numeric();
      ColumnEncoding feature = numeric ? fit_numeric_feature(column) : fit_categories(column);
      if (feature.missing < std::ssize(train_rows_)) {
        encoding.features.push_back(std::move(feature));
      } else {
        warn(column, "has no values to train on, and is left out");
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
    const std::vector<size_t> ignored = cells_.find(options_.ignore);
    std::vector<size_t> columns = cells_.find(options_.features);
    if (contains(columns, target))
      fail<InputError>("{} is both the target and a feature", cells_.place(target));
    if (columns.empty()) {
      columns.resize(table_.columns().size());
      std::iota(columns.begin(), columns.end(), 0);
    }
    std::erase_if(columns, [&](size_t column) { return column == target || contains(ignored, column); });
    return columns;
  }

  ColumnEncoding fit_numbers(size_t column) const {
    const Numbers numbers = cells_.numbers(column);
    ColumnEncoding encoding{
        .name = table_.columns()[column], .unit = numbers.unit, .decimal = cells_.decimal_mark(column)};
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

  ColumnEncoding fit_numeric_feature(size_t column) {
    ColumnEncoding encoding = fit_numbers(column);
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
    ColumnEncoding encoding = fit_numbers(column);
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
      warn(column, "has another text in most rows, as names, ids and dates do; consider data.ignore");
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
  std::vector<std::string>& warnings_;
};

}  // namespace

TableEncoding fit_table(const io::Table& table, Rows train_rows, const TableOptions& options,
                        std::vector<std::string>& warnings) {
  for (const int64_t row : train_rows) {
    RAMET_CHECK(row >= 0 && row < table.size(), "fit_table: there is no row {} among {}", row, table.size());
  }
  return Fitter(table, train_rows, options, warnings).fit();
}

void leave_out_unlabeled(io::Table& table, const TableOptions& options) {
  const Cells cells(table, options);
  const size_t target = cells.find(options.target);
  const bool as_written = std::ranges::any_of(options.categorical, [&](const std::string& name) {
    return io::loose_key(name) == io::loose_key(options.target);
  });
  const std::vector<std::string> words =
      as_written ? std::vector<std::string>() : missing_words(table, target);
  table.leave_out(
      [&](int64_t row) {
        return as_written ? table.cell(row, target).empty() : io::is_missing(table.cell(row, target));
      },
      words.empty()
          ? "without a target"
          : fmt::format("without a target (\"{}\" counts as missing)", fmt::join(words, R"(" or ")")));
  if (table.size() == 0) fail<InputError>("{} has no values", cells.place(target));
}

}  // namespace ramet::data
