#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/data/chat/json_lines.h>
#include <ramet/data/table/categories.h>
#include <ramet/data/table/cells.h>
#include <ramet/data/table/label_columns.h>
#include <ramet/io/text/number_text.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_set>

namespace ramet::data {

namespace {

/// As `loose_key` spells them, the likelier first.
constexpr auto kTargetNames = std::to_array<std::string_view>(
    {"label", "labels", "target", "class", "classes", "classname", "category", "tags"});

/// Excel saves TRUE and FALSE in the language of its user.
constexpr auto kYes = std::to_array<std::string_view>(
    {"true", "yes", "x", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"});
constexpr auto kNo = std::to_array<std::string_view>({"false", "no", "falsch", "faux", "falso", "onwaar"});

/// 1 for yes, 0 for no, and -1 as it stands.
std::optional<int> answer_of(std::string_view cell) {
  if (cell == "0" || cell == "1") return cell[0] - '0';
  const std::string key = io::loose_key(cell);
  if (std::ranges::count(kYes, key) > 0) return 1;
  if (std::ranges::count(kNo, key) > 0) return 0;
  std::optional<io::NumberText> number = io::parse_number(cell, '.');
  if (!number) number = io::parse_number(cell, ',');
  if (number && (number->value == 0 || std::abs(number->value) == 1)) return static_cast<int>(number->value);
  return std::nullopt;
}

template <class Holds>
bool holds_in_all_rows(const io::Table& table, size_t column, const Holds& holds) {
  for (int64_t row = 0; row < table.size(); ++row) {
    if (!holds(table.cell(row, column))) return false;
  }
  return true;
}

/// As Python and JSON write one.
bool is_list(std::string_view cell) { return cell.starts_with('[') && cell.ends_with(']'); }

/// `text` is what stands between the quotes. Python escapes the usual characters as JSON does, and also '.
std::string unescaped(std::string_view text) {
  if (text.find('\\') == std::string_view::npos) return std::string(text);
  std::string json = "\"";
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_escaped = text[i] == '\\' && i + 1 < text.size();
    if (is_escaped) ++i;
    if (text[i] == '"' || (is_escaped && text[i] != '\'')) json += '\\';
    json += text[i];
  }
  try {
    return std::string(parse_json(json + '"').string());
  } catch (const InputError&) {
    return std::string(text);
  }
}

/// The names of a list such as ["a", "b"] or NumPy's ['a' 'b'], whose quotes leave no doubt where each ends.
std::optional<std::vector<std::string>> quoted_names(std::string_view cell) {
  if (!is_list(cell)) return std::nullopt;
  std::vector<std::string> names;
  for (size_t start = 1; (start = cell.find_first_not_of(",;| \t\n", start)) < cell.size() - 1;) {
    const char quote = cell[start];
    if (quote != '"' && quote != '\'') return std::nullopt;
    size_t end = ++start;
    while (end < cell.size() && cell[end] != quote) end += cell[end] == '\\' ? 2 : 1;
    if (end >= cell.size()) return std::nullopt;
    const std::string name = unescaped(cell.substr(start, end - start));
    if (!io::trim(name).empty()) names.push_back(category_name(io::trim(name)));
    start = end + 1;
  }
  return names;
}

std::vector<std::string> split(std::string_view cell, std::string_view separator) {
  if (std::optional<std::vector<std::string>> names = quoted_names(cell)) return *std::move(names);
  const bool in_brackets = is_list(cell);
  if (in_brackets) cell = cell.substr(1, cell.size() - 2);
  std::vector<std::string> labels;
  while (!cell.empty()) {
    const size_t end = separator.empty() ? cell.size() : std::min(cell.find(separator), cell.size());
    std::string_view label = io::trim(cell.substr(0, end));
    if (in_brackets && label.size() > 1 && label.find_first_of("'\"") == 0 && label.ends_with(label[0]))
      label = label.substr(1, label.size() - 2);
    if (!label.empty()) labels.push_back(category_name(label));
    cell.remove_prefix(std::min(end + separator.size(), cell.size()));
  }
  return labels;
}

void sort_numbers(std::vector<std::string>& classes) {
  const auto value = [](const std::string& name) {
    const std::optional<io::NumberText> number = io::parse_number(name, '.');
    return number ? number->value : NAN;
  };
  if (std::ranges::none_of(classes, [&](const std::string& name) { return std::isnan(value(name)); }))
    std::ranges::stable_sort(classes, {}, value);
}

void warn_of_lookalikes(const std::vector<std::string>& classes, const std::string& column,
                        std::vector<std::string>& warnings) {
  std::unordered_map<std::string, std::string_view> seen;
  for (const std::string& name : classes) {
    const auto [other, is_new] = seen.emplace(io::loose_key(name), name);
    if (is_new) continue;
    return warnings.push_back(fmt::format("{} has both {} and {}, which count as different classes", column,
                                          in_quotes(other->second), in_quotes(name)));
  }
}

}  // namespace

Quantity fit_quantity(std::string name, std::string unit, std::span<const double> values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  const double spread = std::sqrt(squares / count);
  return {std::move(name), mean, is_rounding(spread, mean) ? 1 : spread, std::move(unit)};
}

bool is_index_column(const io::Table& table, size_t column) {
  const std::string& name = table.columns()[column];
  return column == 0 && table.source().has_header && (name == "column_1" || name.starts_with("Unnamed: "));
}

bool is_usual_name_of_labels(std::string_view key) { return std::ranges::count(kTargetNames, key) > 0; }

void LabelColumns::choose_target(const std::vector<std::string>& stated, const std::vector<size_t>& inputs,
                                 std::string_view what, std::vector<std::string>& warnings) {
  target_ = Cells(table_, {}).find(stated);
  if (const auto input = std::ranges::find_first_of(target_, inputs); input != target_.end()) {
    fail<InputError>("{}: the column {} has {}, not labels", table_.source().name,
                     in_quotes(table_.columns()[*input]), what);
  }
  if (stated.empty()) guess_target(inputs, warnings);
  const auto has_answer = [&](int answer) {
    return !std::ranges::all_of(target_, [&](size_t column) {
      return holds_in_all_rows(table_, column,
                               [&](std::string_view cell) { return answer_of(cell) != answer; });
    });
  };
  denies_with_minus_ = target_.size() > 1 && !has_answer(0);
  denies_with_blank_ = denies_with_minus_ && !has_answer(-1);
}

void LabelColumns::guess_target(const std::vector<size_t>& inputs, std::vector<std::string>& warnings) {
  const std::string& name = table_.source().name;
  const std::vector<std::string>& columns = table_.columns();
  for (size_t column = 0; column < columns.size(); ++column) {
    if (std::ranges::count(inputs, column) == 0 && !is_index_column(table_, column) &&
        !holds_in_all_rows(table_, column, io::is_missing))
      target_.push_back(column);
  }
  if (target_.empty()) fail<InputError>("{}: no column has labels", name);
  if (target_.size() == 1) return;
  for (const std::string_view likely : kTargetNames) {
    const auto found =
        std::ranges::find(target_, likely, [&](size_t column) { return io::loose_key(columns[column]); });
    if (found == target_.end()) continue;
    target_ = {*found};
    warnings.push_back(fmt::format("{}: took the labels from the column {}; data.target picks one", name,
                                   in_quotes(columns[target_.front()])));
    return;
  }
  const auto is_answer = [](std::string_view cell) { return io::is_missing(cell) || answer_of(cell); };
  if (std::ranges::all_of(target_,
                          [&](size_t column) { return holds_in_all_rows(table_, column, is_answer); }))
    return;
  std::vector<std::string> names = target();
  std::ranges::transform(names, names.begin(), in_quotes);
  fail<InputError>(
      "{}: cannot tell which of the columns {} has the labels; name it in data.target, or with init's "
      "--target",
      name, fmt::join(names, ", "));
}

std::string LabelColumns::place(int64_t row) const {
  return fmt::format("{}: {}", table_.source().name, table_.where(row));
}

std::vector<std::string> LabelColumns::target() const {
  std::vector<std::string> names(target_.size());
  std::ranges::transform(target_, names.begin(), [&](size_t column) { return table_.columns()[column]; });
  return names;
}

bool LabelColumns::has_fractions() const {
  if (target_.size() > 1) return false;
  const size_t column = target_.front();
  if (!Cells(table_, {}).census(column).is_numeric()) return false;
  // Between commas, "1,2" is more likely two labels than a number with a decimal comma.
  const char other_mark = decimal_.value_or(table_.source().separator == ',' ? '.' : ',');
  return !holds_in_all_rows(table_, column, [&](std::string_view cell) {
    std::optional<io::NumberText> number = io::parse_number(cell, decimal_.value_or('.'));
    if (!number) number = io::parse_number(cell, other_mark);
    return !number || std::fmod(number->value, 1) == 0;
  });
}

Numbers LabelColumns::numbers() const {
  if (target_.size() > 1)
    fail<InputError>("{}: a quantity is one column, and the target has {}", table_.source().name,
                     target_.size());
  const size_t column = target_.front();
  const Cells cells(table_, {.decimal = decimal_});
  for (int64_t row = 0; row < size(); ++row) {
    const std::string_view cell = table_.cell(row, column);
    if (!io::is_missing(cell) && !io::parse_number(cell, '.') && !io::parse_number(cell, ','))
      cells.reject(row, column, "is not a number, but the target is a quantity");
  }
  return cells.numbers(column);
}

void LabelColumns::take_words_as_labels(const std::vector<std::string>& classes) {
  if (target_.size() > 1) return;
  const size_t column = target_.front();
  const bool is_text = !Cells(table_, {}).census(column).is_numeric();
  label_words_ = missing_words(table_, column);
  std::erase_if(label_words_, [&](const std::string& word) {
    return classes.empty() ? !is_text || !has_missing_word_as_text(table_, column, {word})
                           : std::ranges::count(classes, word) == 0;
  });
}

bool LabelColumns::lists_several_names() const {
  return target_.size() == 1 && !holds_in_all_rows(table_, target_.front(), [](std::string_view cell) {
           const std::optional<std::vector<std::string>> names = quoted_names(cell);
           return !names || names->size() < 2;
         });
}

std::string LabelColumns::likely_separator(bool expects_several) const {
  if (target_.size() > 1) return {};
  if (lists_several_names()) return ",";
  std::unordered_set<std::string_view> cells;
  for (int64_t row = 0; row < size(); ++row) cells.insert(table_.cell(row, target_.front()));
  const bool has_lists = std::ranges::any_of(cells, is_list);
  for (const char* separator : {";", "|", ",", " "}) {
    std::unordered_map<std::string, int64_t> cells_with;
    bool divides = false;
    for (const std::string_view cell : cells) {
      for (int parts = 0; const std::string& label : split(cell, separator)) {
        ++cells_with[label];
        divides |= ++parts > 1;
      }
    }
    if (!divides) continue;
    // Labels recur in many combinations, whereas most words of a name such as "golden retriever" do not.
    const auto recurring =
        std::ranges::count_if(cells_with, [](const auto& entry) { return entry.second > 1; });
    const bool has_lone_part = std::ranges::any_of(cells, [&](std::string_view cell) {
      const auto found = cells_with.find(std::string(cell));
      return found != cells_with.end() && found->second > 1;
    });
    const bool is_space = *separator == ' ';
    const bool combines = cells_with.size() < cells.size() && 2 * recurring > std::ssize(cells_with);
    if (expects_several || (has_lists && !is_space) || (combines && (has_lone_part || !is_space)) ||
        (has_lone_part && !is_space && *separator != ','))
      return separator;
  }
  return {};
}

std::optional<std::vector<std::string>> LabelColumns::labels(int64_t row, std::string_view separator) const {
  if (target_.size() == 1) {
    const std::string_view cell = table_.cell(row, target_.front());
    if (io::is_missing(cell) && std::ranges::count(label_words_, cell) == 0) return std::nullopt;
    return split(cell, separator);
  }
  if (std::ranges::all_of(target_, [&](size_t column) { return io::is_missing(table_.cell(row, column)); }))
    return std::nullopt;
  std::vector<std::string> labels;
  for (const size_t column : target_) {
    if (denies_with_blank_ && table_.cell(row, column).empty()) continue;
    const std::optional<int> answer = answer_of(table_.cell(row, column));
    if (!answer || (answer == -1 && !denies_with_minus_)) {
      fail<InputError>("{}, column {}: {} is neither 0 nor 1", place(row),
                       in_quotes(table_.columns()[column]), in_quotes(table_.cell(row, column)));
    }
    if (answer == 1) labels.push_back(category_name(table_.columns()[column]));
  }
  return labels;
}

void LabelColumns::require_unit(const Numbers& numbers, const Quantity& quantity) const {
  if (const std::string& unit = quantity.unit;
      !unit.empty() && !numbers.unit.empty() && unit != numbers.unit) {
    fail<InputError>("{}: the target is in {}, but that of training was in {}", place(0),
                     in_quotes(numbers.unit), in_quotes(unit));
  }
}

std::vector<std::string> LabelColumns::find_classes(std::span<const int64_t> rows, std::string_view separator,
                                                    bool multi_label,
                                                    std::vector<std::string>& warnings) const {
  const std::string& file = table_.source().name;
  std::vector<std::string> classes = target();
  std::ranges::transform(classes, classes.begin(), category_name);
  if (classes.size() > 1) {
    if (std::set(classes.begin(), classes.end()).size() < classes.size())
      fail<InputError>("{}: two columns of labels have the same name", file);
    return classes;
  }
  std::set<std::string> names;
  for (const int64_t row : rows) {
    if (const auto found = labels(row, separator)) names.insert(found->begin(), found->end());
  }
  if (names.size() < 2) {
    fail<InputError>("{}: expected two or more classes in the column {}, but found {}", file,
                     in_quotes(classes.front()),
                     names.empty() ? "none" : "only " + in_quotes(*names.begin()));
  }
  const std::string column = fmt::format("{}: the column {}", file, in_quotes(classes.front()));
  classes.assign(names.begin(), names.end());
  sort_numbers(classes);
  if (looks_like_identifiers(classes.size(), size()) && !multi_label) {
    warnings.push_back(
        fmt::format("{} has {} classes in {} rows; is it the right target? Numbers that are quantities need "
                    "a loss such as mse",
                    column, classes.size(), size()));
  }
  warn_of_lookalikes(classes, column, warnings);
  return classes;
}

void LabelColumns::require_columns(const std::vector<std::string>& classes) const {
  std::vector<std::string> columns = target();
  if (columns.size() == 1) return;
  std::ranges::transform(columns, columns.begin(), category_name);
  const CategoryIndex index(columns, /*by_value=*/true);
  for (const std::string& name : classes) {
    if (!index.find(name))
      fail<InputError>("{}: there is no column for the class {}", table_.source().name, in_quotes(name));
  }
}

}  // namespace ramet::data
