#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/data/images/file_column.h>
#include <ramet/data/images/label_table.h>
#include <ramet/data/table/cells.h>
#include <ramet/io/text/number_text.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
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

std::vector<std::string> split(std::string_view cell, std::string_view separator) {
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

/// Those that are sure to hold labels, and so no names of files.
std::vector<size_t> columns_of_labels(const io::Table& table, const SourceOptions& options) {
  std::vector<size_t> columns;
  for (size_t column = 0; column < table.columns().size(); ++column) {
    const std::string key = io::loose_key(table.columns()[column]);
    const auto is_it = [&](std::string_view name) { return io::loose_key(name) == key; };
    if (std::ranges::any_of(options.target, is_it) || std::ranges::any_of(kTargetNames, is_it))
      columns.push_back(column);
  }
  return columns;
}

size_t column_of_files(const io::Table& table, const SourceOptions& options, const ImageFinder& images) {
  if (!options.file_column.empty()) return Cells(table, {}).find(options.file_column);
  std::optional<size_t> column = find_file_column(table, images, columns_of_labels(table, options));
  if (!column) column = find_file_column(table, images, {});
  if (!column) {
    fail<InputError>("{}: no column has the name of an image in the folder; line {} starts with {}",
                     table.source().name, table.line(0), in_quotes(table.cell(0, 0)));
  }
  return *column;
}

}  // namespace

LabelTable::LabelTable(std::string_view bytes, const std::string& name, const SourceOptions& options,
                       const ImageFinder& images, std::vector<std::string>& warnings)
    : table_({}, {}), decimal_(options.decimal) {
  io::CsvOptions form{.header = options.header,
                      .known_column = options.target.empty() ? options.file_column : options.target.front(),
                      .encoding = options.encoding};
  table_ = io::parse_csv(bytes, name, form);
  if (table_.columns().size() < 2)
    fail<InputError>("{}: expected a column of file names and one of labels, but there is only one", name);
  file_column_ = column_of_files(table_, options, images);
  // A first row of texts can look like a header.
  if (!options.header && table_.source().has_header && images.find(table_.columns()[file_column_])) {
    form.header = false;
    table_ = io::parse_csv(bytes, name, form);
    file_column_ = column_of_files(table_, options, images);
  }
  warnings.insert(warnings.end(), table_.source().warnings.begin(), table_.source().warnings.end());
  choose_target(options, warnings);
  const auto has_answer = [&](int answer) {
    return !std::ranges::all_of(target_, [&](size_t column) {
      return holds_in_all_rows(table_, column,
                               [&](std::string_view cell) { return answer_of(cell) != answer; });
    });
  };
  denies_with_minus_ = target_.size() > 1 && !has_answer(0);
  denies_with_blank_ = denies_with_minus_ && !has_answer(-1);
}

void LabelTable::choose_target(const SourceOptions& options, std::vector<std::string>& warnings) {
  const std::string& name = table_.source().name;
  const std::vector<std::string>& columns = table_.columns();
  if (!options.target.empty()) {
    target_ = Cells(table_, {}).find(options.target);
    if (std::ranges::count(target_, file_column_) > 0)
      fail<InputError>("{}: the column {} has the files' names, not labels", name,
                       in_quotes(columns[file_column_]));
    return;
  }
  for (size_t column = 0; column < columns.size(); ++column) {
    if (column != file_column_ && !is_index_column(table_, column) &&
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

std::string LabelTable::place(int64_t row) const {
  return fmt::format("{}: line {}", table_.source().name, table_.line(row));
}

std::vector<std::string> LabelTable::target() const {
  std::vector<std::string> names(target_.size());
  std::ranges::transform(target_, names.begin(), [&](size_t column) { return table_.columns()[column]; });
  return names;
}

bool LabelTable::has_fractions() const {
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

Numbers LabelTable::numbers() const {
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

void LabelTable::take_words_as_labels(const std::vector<std::string>& classes) {
  if (target_.size() > 1) return;
  const size_t column = target_.front();
  const bool is_text = !Cells(table_, {}).census(column).is_numeric();
  label_words_ = missing_words(table_, column);
  std::erase_if(label_words_, [&](const std::string& word) {
    return classes.empty() ? !is_text || !has_missing_word_as_text(table_, column, {word})
                           : std::ranges::count(classes, word) == 0;
  });
}

std::optional<std::string> LabelTable::mixed_parts(std::span<const int64_t> rows) const {
  for (size_t column = 0; column < table_.columns().size(); ++column) {
    if (std::ranges::count(target_, column) > 0) continue;
    std::set<DatasetPart> parts;
    const bool names_parts = std::ranges::all_of(rows, [&](int64_t row) {
      const std::optional<DatasetPart> part = dataset_part(table_.cell(row, column));
      if (part) parts.insert(*part);
      return part.has_value();
    });
    if (names_parts && parts.size() > 1) return table_.columns()[column];
  }
  return std::nullopt;
}

std::string LabelTable::likely_separator(bool expects_several) const {
  if (target_.size() > 1) return {};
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

std::optional<std::vector<std::string>> LabelTable::labels(int64_t row, std::string_view separator) const {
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

}  // namespace ramet::data
