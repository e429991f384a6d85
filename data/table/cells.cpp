#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/data/table/cells.h>
#include <ramet/io/text/number_text.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace ramet::data {

namespace {

constexpr std::string_view kStateDecimal = R"(set data.decimal to "." or ",")";

std::string column_list(const io::Table& table) {
  constexpr size_t kMostShown = 30;
  const std::vector<std::string>& names = table.columns();
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(names.size(), kMostShown); ++i) shown.push_back(in_quotes(names[i]));
  if (names.size() > kMostShown) shown.push_back(fmt::format("and {} more", names.size() - kMostShown));
  if (table.source().has_header) return fmt::format("the columns are {}", fmt::join(shown, ", "));
  return fmt::format("the file has no header, so the columns are {}; if line {} is one, set data.header",
                     fmt::join(shown, ", "), table.line(0));
}

Census take_census(const io::Table& table, size_t column) {
  Census census;
  std::unordered_map<std::string, int64_t> worded;
  for (int64_t row = 0; row < table.size(); ++row) {
    const std::string_view cell = table.cell(row, column);
    if (io::is_missing(cell)) continue;
    const auto by_point = io::parse_number(cell, '.');
    const auto by_comma =
        cell.find_first_of(".,") == std::string_view::npos ? by_point : io::parse_number(cell, ',');
    if (!by_point && !by_comma) {
      ++census.texts;
      continue;
    }
    const std::string& unit = (by_point ? by_point : by_comma)->unit;
    ++(!unit.empty() && std::isalpha(static_cast<unsigned char>(unit[0])) != 0 ? worded[unit]
                                                                               : census.numbers);
    if (!by_comma && !census.needs_point) census.needs_point = row;
    if (!by_point && !census.needs_comma) census.needs_comma = row;
    if (by_point && by_comma && by_point->value != by_comma->value && !census.ambiguous)
      census.ambiguous = row;
  }
  // "12 kg" and "7 kg" are numbers; "1 year" and "2 months" are categories.
  for (const auto& [word, count] : worded) (worded.size() == 1 ? census.numbers : census.texts) += count;
  return census;
}

}  // namespace

Cells::Cells(const io::Table& table, const TableOptions& options, const TableEncoding* trained)
    : table_(table), decimal_(options.decimal), censuses_(table.columns().size()) {
  for (size_t i = 0; i < table.columns().size(); ++i)
    by_loose_name_.emplace(io::loose_key(table.columns()[i]), i);
  if (trained == nullptr) return;
  trained_separator_ = trained->separator;
  const auto note_mark = [&](const ColumnEncoding& encoding) {
    const std::vector<size_t> found = columns_named(encoding.name);
    if (encoding.decimal && found.size() == 1) trained_marks_[found[0]] = *encoding.decimal;
  };
  std::ranges::for_each(trained->features, note_mark);
  note_mark(trained->target);
}

std::vector<size_t> Cells::columns_named(const std::string& name) const {
  std::vector<size_t> exact;
  std::vector<size_t> loose;
  for (auto [entry, end] = by_loose_name_.equal_range(io::loose_key(name)); entry != end; ++entry) {
    (table_.columns()[entry->second] == name ? exact : loose).push_back(entry->second);
  }
  return exact.empty() ? loose : exact;
}

size_t Cells::find(const std::string& name) const {
  std::vector<size_t> found = columns_named(name);
  if (found.size() == 1) return found[0];
  const std::string& file = table_.source().name;
  if (found.empty()) {
    for (const auto& [unread, content] : table_.source().unread) {
      if (io::loose_key(unread) != io::loose_key(name)) continue;
      fail<InputError>("{}: the column {} holds {}, and a cell takes one number or text", file,
                       in_quotes(unread), content);
    }
    fail<InputError>("{}: there is no column {}; {}", file, in_quotes(name), column_list(table_));
  }
  std::ranges::sort(found);
  fail<InputError>("{}: columns {} and {} are both named {}; rename one", file, found[0] + 1, found[1] + 1,
                   in_quotes(name));
}

std::vector<size_t> Cells::find(const std::vector<std::string>& names) const {
  std::vector<size_t> columns(names.size());
  std::ranges::transform(names, columns.begin(), [&](const std::string& name) { return find(name); });
  return columns;
}

const Census& Cells::census(size_t column) const {
  if (!censuses_[column]) censuses_[column] = take_census(table_, column);
  return *censuses_[column];
}

bool Cells::contradicts_training() const {
  if (!contradicts_training_) {
    contradicts_training_ = std::ranges::any_of(trained_marks_, [&](const auto& entry) {
      return census(entry.first).needed_mark().value_or(entry.second) != entry.second;
    });
  }
  return *contradicts_training_;
}

/// Training's mark for the column, unless this file is plainly written another way.
std::optional<char> Cells::trained_mark(size_t column) const {
  const auto found = trained_marks_.find(column);
  return found == trained_marks_.end() || contradicts_training() ? std::nullopt
                                                                 : std::optional(found->second);
}

/// The column's own cells decide, else training, else the other columns, else the separator.
std::optional<char> Cells::decimal_mark(size_t column) const {
  if (table_.source().typed_numbers.contains(table_.columns()[column])) return '.';
  if (decimal_) return decimal_;
  const Census& own = census(column);
  if (own.needs_point && own.needs_comma) {
    reject(*own.needs_comma, column,
           fmt::format("has a decimal comma, but {} in {} has a point",
                       in_quotes(table_.cell(*own.needs_point, column)), table_.where(*own.needs_point)));
  }
  if (own.needed_mark()) return own.needed_mark();

  const char separator = table_.source().separator;
  const std::optional<char> trained = trained_mark(column);
  // Semicolons come with decimal commas, though not always; commas come with decimal points.
  const bool suits_separator = separator == trained_separator_ || separator != (trained == '.' ? ';' : ',');
  if (trained && suits_separator) return trained;
  const auto [points, commas] = marks_needed();
  if (points != commas) return points ? '.' : ',';
  if (!own.ambiguous) return std::nullopt;
  const bool has_comma = table_.cell(*own.ambiguous, column).find(',') != std::string_view::npos;
  if (!trained && !commas && (separator == ',' || (separator != ';' && !has_comma))) return '.';
  reject(*own.ambiguous, column,
         fmt::format("may have a decimal mark or a thousands mark; {}", kStateDecimal));
}

Cells::Marks Cells::marks_needed() const {
  if (!marks_needed_) {
    Marks& marks = marks_needed_.emplace(Marks());
    for (size_t column = 0; column < censuses_.size(); ++column) {
      marks.points |= census(column).is_numeric() && census(column).needs_point;
      marks.commas |= census(column).is_numeric() && census(column).needs_comma;
    }
  }
  return *marks_needed_;
}

Numbers Cells::numbers(size_t column) const {
  // Finding the mark may take a look at every column, which whole numbers can do without.
  const bool needs_no_mark = !decimal_ && !census(column).has_marks();
  const char decimal = needs_no_mark ? '.' : decimal_mark(column).value_or('.');
  Numbers result{std::vector<double>(table_.size(), std::numeric_limits<double>::quiet_NaN()), ""};
  std::optional<int64_t> first;
  for (int64_t row = 0; row < table_.size(); ++row) {
    const std::string_view cell = table_.cell(row, column);
    if (io::is_missing(cell)) continue;
    const std::optional<io::NumberText> number = io::parse_number(cell, decimal);
    if (!number) {
      reject(row, column,
             "is not a number, but the column holds numbers; correct or empty the cell, or train with the "
             "column in data.categorical or data.ignore");
    }
    if (!(std::abs(number->value) <= std::numeric_limits<float>::max())) {
      reject(row, column, "is not a finite float32 number; correct or empty the cell");
    }
    if (!first) {
      first = row;
      result.unit = number->unit;
    } else if (number->unit != result.unit) {
      reject(row, column,
             fmt::format("is not in the unit of {} in {}", in_quotes(table_.cell(*first, column)),
                         table_.where(*first)));
    }
    result.values[row] = number->value;
  }
  return result;
}

std::string Cells::place(size_t column) const {
  return fmt::format("{}: column {}", table_.source().name, in_quotes(table_.columns()[column]));
}

void Cells::reject(int64_t row, size_t column, std::string_view problem) const {
  fail<InputError>("{}: {}, column {}: {} {}", table_.source().name, table_.where(row),
                   in_quotes(table_.columns()[column]), in_quotes(table_.cell(row, column)), problem);
}

std::string category_name(std::string_view cell) {
  const size_t mark = cell.find_first_not_of("0123456789", cell.starts_with('-') ? 1 : 0);
  if (mark != std::string_view::npos && mark > 0 &&
      (cell.substr(mark) == ".0" || cell.substr(mark) == ".00")) {
    return std::string(cell.substr(0, mark));
  }
  constexpr std::string_view kNoBreakSpace = "\u00A0";
  std::string name = io::normalize(cell, io::NormalForm::Nfc);
  for (size_t at = 0; (at = name.find(kNoBreakSpace, at)) != std::string::npos;) {
    name.replace(at, kNoBreakSpace.size(), 1, ' ');
  }
  return name;
}

std::vector<std::string> missing_words(const io::Table& table, size_t column) {
  std::vector<std::string> words;
  for (int64_t row = 0; row < table.size(); ++row) {
    const std::string_view cell = table.cell(row, column);
    if (!cell.empty() && io::is_missing(cell) && std::ranges::count(words, cell) == 0)
      words.emplace_back(cell);
  }
  return words;
}

bool has_missing_word_as_text(const io::Table& table, size_t column, const std::vector<std::string>& words) {
  bool has_plus = false;
  bool all_codes = true;
  for (int64_t row = 0; row < table.size(); ++row) {
    const std::string_view cell = table.cell(row, column);
    if (io::is_missing(cell)) continue;
    has_plus |= cell.starts_with('+');
    all_codes &= cell.size() == 2 && std::ranges::all_of(cell, [](char c) { return c >= 'A' && c <= 'Z'; });
  }
  return std::ranges::any_of(words, [&](const std::string& word) {
    return word == "None" || (word == "-" && has_plus) || (word == "NA" && all_codes);
  });
}

std::string in_quotes(std::string_view text) {
  constexpr size_t kLongest = 60;
  const std::string_view shown = text.substr(0, io::valid_utf8_size(text.substr(0, kLongest)));
  return fmt::format("{:?}{}", shown, shown.size() < text.size() ? "..." : "");
}

}  // namespace ramet::data
