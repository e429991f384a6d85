#include <fmt/ranges.h>
#include <ramet/data/table/cells.h>
#include <ramet/data/table/dates.h>
#include <ramet/data/table/suggest.h>
#include <ramet/data/table/words.h>
#include <ramet/io/text/number_text.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace ramet::data {

namespace {

size_t likely_target(const Cells& cells) {
  const std::vector<std::string>& names = cells.table().columns();
  for (const char* usual : {"target", "label", "class", "outcome"}) {
    for (size_t column = 0; column < names.size(); ++column) {
      if (io::loose_key(names[column]) == usual) return column;
    }
  }
  size_t last = names.size() - 1;
  while (last > 0 && cells.census(last).numbers + cells.census(last).texts == 0) --last;
  return last;
}

size_t count_distinct(const io::Table& table, size_t column) {
  std::unordered_set<std::string_view> cells;
  for (int64_t row = 0; row < table.size(); ++row) cells.insert(table.cell(row, column));
  return cells.size();
}

bool named_like_an_id(const io::Table& table, size_t column) {
  const std::string& name = table.columns()[column];
  const std::string key = io::loose_key(name);
  if (name == "column_1") return table.source().has_header;
  constexpr std::string_view kUsual[] = {"id",  "index", "rowid",  "rownames",  "unnamed:0",
                                         "row", "rowno", "rownum", "rownumber", "#"};
  return std::ranges::count(kUsual, key) > 0 || name.ends_with("_id") || name.ends_with(" id") ||
         name.ends_with(".id") || name.ends_with("Id") || name.ends_with("ID");
}

/// Whether the column has a name such as "customer_id", or its cells all differ and "ORDERID" is its name.
/// "LIPID" with measurements is no id.
bool holds_ids(const Cells& cells, size_t column, size_t distinct) {
  const io::Table& table = cells.table();
  const std::string& name = table.columns()[column];
  if (!named_like_an_id(table, column)) return false;
  const bool may_be_a_word = name.size() > 2 && name.ends_with("ID") &&
                             std::isupper(static_cast<unsigned char>(name[name.size() - 3])) != 0;
  if (std::cmp_equal(distinct, table.size())) return !may_be_a_word || !cells.census(column).has_marks();
  const bool ends_in_id = io::loose_key(name).ends_with("id") && !may_be_a_word;
  return ends_in_id && looks_like_identifiers(distinct, table.size());
}

/// Whether most cells have several words, and too many differ for categories.
bool holds_free_text(const io::Table& table, size_t column, size_t distinct) {
  constexpr size_t kMostSuggestedCategories = 200;
  std::vector<int64_t> filled;
  size_t spaces = 0;
  for (int64_t row = 0; row < table.size(); ++row) {
    const std::string_view cell = table.cell(row, column);
    if (io::is_missing(cell)) continue;
    filled.push_back(row);
    spaces += std::ranges::count(cell, ' ');
  }
  const bool are_many =
      looks_like_identifiers(distinct, filled.size()) || distinct > kMostSuggestedCategories;
  return are_many && spaces >= 2 * filled.size() && fit_words(table, column, filled, 1).is_text();
}

/// Lists the column in `options` if it holds dates, and says so if only a few cells stand in the way.
bool suggest_dates(const io::Table& table, size_t column, TableOptions& options,
                   std::vector<std::string>& remarks) {
  const DateCensus census = count_dates(table, column);
  const std::string& name = table.columns()[column];
  if (census.dates <= 4 * census.others) return false;
  if (const std::optional<int64_t> row = census.first_other) {
    remarks.push_back(fmt::format("The column {} would be read as dates, but for cells such as {} in {}.",
                                  in_quotes(name), in_quotes(table.cell(*row, column)), table.where(*row)));
    return false;
  }
  options.dates.push_back(name);
  remarks.push_back(fmt::format("The column {} is read as dates or times.", in_quotes(name)));
  return true;
}

/// Whether a column of numbers has too many texts for them to be slips, as "2", "4", "more" has.
bool is_mixed(const Census& census) {
  return census.is_numeric() && census.texts > 2 && 20 * census.texts > census.numbers;
}

}  // namespace

TableOptions suggest_options(const io::Table& table, const std::optional<std::string>& target,
                             std::vector<std::string>& remarks) {
  const Cells cells(table, {});
  const size_t target_column = target ? cells.find(*target) : likely_target(cells);
  TableOptions options{.target = table.columns()[target_column]};
  for (size_t column = 0; column < table.columns().size(); ++column) {
    if (column != target_column && suggest_dates(table, column, options, remarks)) continue;
    const Census& census = cells.census(column);
    const bool is_text = !census.is_numeric() || is_mixed(census);
    if (!is_text && !named_like_an_id(table, column)) continue;
    const std::string& name = table.columns()[column];
    const size_t distinct = count_distinct(table, column);
    const bool identifies = holds_ids(cells, column, distinct) ||
                            (is_text && looks_like_identifiers(distinct, census.numbers + census.texts));
    if (is_text && column != target_column && holds_free_text(table, column, distinct)) {
      options.text.push_back(name);
      remarks.push_back(fmt::format("The column {} is read as free text, word by word.", in_quotes(name)));
    } else if (identifies && column != target_column) {
      options.ignore.push_back(name);
      remarks.push_back(
          fmt::format("The column {} is ignored: most rows have a value of their own.", in_quotes(name)));
    } else if (is_mixed(census)) {
      options.categorical.push_back(name);
      remarks.push_back(
          fmt::format("The column {} mixes numbers and text, and is read as categories.", in_quotes(name)));
    } else if (const std::vector<std::string> words = missing_words(table, column);
               is_text && census.texts > 0 && has_missing_word_as_text(table, column, words)) {
      options.categorical.push_back(name);
      remarks.push_back(fmt::format(
          R"(In the column {}, "{}" is read as {}; without data.categorical it would count as missing.)",
          in_quotes(name), fmt::join(words, R"(" or ")"),
          column == target_column ? "a class" : "a category"));
    }
  }
  return options;
}

bool needs_missing_indicators(const TableEncoding& encoding, int64_t rows) {
  return std::ranges::any_of(encoding.features, [&](const ColumnEncoding& feature) {
    return feature.is_numeric() && feature.missing > 0 && (feature.constant || 20 * feature.missing >= rows);
  });
}

}  // namespace ramet::data
