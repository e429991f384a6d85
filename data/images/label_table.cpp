#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/data/images/label_table.h>
#include <ramet/data/table/cells.h>
#include <ramet/io/text/number_text.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <unordered_set>

namespace ramet::data {

namespace {

/// As `loose_key` spells them, the likelier first.
constexpr auto kTargetNames = std::to_array<std::string_view>(
    {"label", "labels", "target", "class", "classes", "classname", "category", "tags"});

/// 1 for yes, 0 for no, and -1 as it stands.
std::optional<int> answer_of(std::string_view cell) {
  if (cell == "0" || cell == "1") return cell[0] - '0';
  const std::string key = io::loose_key(cell);
  if (key == "true" || key == "yes") return 1;
  if (key == "false" || key == "no") return 0;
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

/// The column whose cells name the most images, and the most closely. Numbers of rows or of classes may be
/// the names of some files too.
std::optional<size_t> column_of_files(const io::Table& table, const ImageFinder& images) {
  std::optional<size_t> best;
  std::tuple<size_t, int64_t, bool> most;
  for (size_t column = 0; column < table.columns().size(); ++column) {
    std::unordered_set<std::string_view> cells;
    std::unordered_set<int64_t> found;
    int64_t closeness = 0;
    for (int64_t row = 0; row < table.size(); ++row) {
      if (!cells.insert(table.cell(row, column)).second) continue;
      const std::optional<ImageFinder::Match> match = images.find(table.cell(row, column));
      if (match && found.insert(match->image).second) closeness -= match->distance;
    }
    const std::string& name = table.columns()[column];
    const bool is_named = !name.starts_with("column_") && !name.starts_with("Unnamed: ");
    // Rows are numbered without a gap, and so would name more images than the right column does.
    if (column == 0 && !is_named && table.source().has_header && table.columns().size() > 2 &&
        table.cell(0, 0).size() == 1)
      continue;
    if (const std::tuple score{found.size(), closeness, is_named}; !found.empty() && score > most) {
      best = column;
      most = score;
    }
  }
  return best;
}

}  // namespace

LabelTable::LabelTable(std::string_view bytes, const std::string& name, const SourceOptions& options,
                       const ImageFinder& images, std::vector<std::string>& warnings)
    : table_({}, {}) {
  io::CsvOptions form{.known_column = options.target.empty() ? options.file_column : options.target.front(),
                      .encoding = options.encoding};
  table_ = io::parse_csv(bytes, name, form);
  if (table_.columns().size() < 2)
    fail<InputError>("{}: expected a column of file names and one of labels, but there is only one", name);
  const std::optional<size_t> files = options.file_column.empty()
                                          ? column_of_files(table_, images)
                                          : Cells(table_, {}).find(options.file_column);
  if (!files) {
    fail<InputError>("{}: no column has the name of an image in the folder; line {} starts with {}", name,
                     table_.line(0), in_quotes(table_.cell(0, 0)));
  }
  file_column_ = *files;
  // A first row of texts can look like a header.
  if (table_.source().has_header && images.find(table_.columns()[file_column_])) {
    form.header = false;
    table_ = io::parse_csv(bytes, name, form);
    file_column_ = column_of_files(table_, images).value_or(0);
  }
  warnings.insert(warnings.end(), table_.source().warnings.begin(), table_.source().warnings.end());
  choose_target(options, warnings);
  denies_with_minus_ =
      target_.size() > 1 && std::ranges::all_of(target_, [&](size_t column) {
        return holds_in_all_rows(table_, column, [](std::string_view cell) { return answer_of(cell) != 0; });
      });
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
    const bool is_index = column == 0 && table_.source().has_header &&
                          (columns[0] == "column_1" || columns[0].starts_with("Unnamed: "));
    if (column != file_column_ && !is_index && !holds_in_all_rows(table_, column, io::is_missing))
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
    return io::is_missing(cell) ? std::nullopt : std::optional(split(cell, separator));
  }
  if (std::ranges::all_of(target_, [&](size_t column) { return io::is_missing(table_.cell(row, column)); }))
    return std::nullopt;
  std::vector<std::string> labels;
  for (const size_t column : target_) {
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
