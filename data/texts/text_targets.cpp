#include <ramet/core/check.h>
#include <ramet/data/table/categories.h>
#include <ramet/data/table/cells.h>
#include <ramet/data/texts/text_targets.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

namespace ramet::data {
namespace {

using LabelSet = std::vector<int32_t>;

std::vector<double> present(std::vector<double> values) {
  std::erase_if(values, [](double value) { return std::isnan(value); });
  return values;
}

/// Whole numbers that repeat are classes if they are few, or if they count from 0 or 1 as the ids of many do.
bool are_classes(std::vector<double> values) {
  constexpr size_t kFew = 20;
  std::ranges::sort(values);
  const size_t distinct = values.size() - std::ranges::unique(values).size();
  if (distinct <= 2) return true;
  const bool count_up = (values.front() == 0 || values.front() == 1) &&
                        values[distinct - 1] - values.front() == static_cast<double>(distinct - 1);
  return (2 * distinct <= values.size() && distinct <= kFew) ||
         (count_up && (distinct <= kFew || 2 * distinct <= values.size()));
}

/// A space is never taken for one unasked, since "very good" is a class beside "good" and "very bad".
std::string find_separator(const LabelColumns& labels, std::optional<bool> multi_label) {
  if (multi_label == false) return {};
  const std::string likely = labels.likely_separator(/*expects_several=*/multi_label == true);
  return likely == " " && !multi_label ? "" : likely;
}

bool holds_numbers(const LabelColumns& labels, const TextTargetEncoding& encoding,
                   const TextTargetOptions& options) {
  if (options.meaning == Meaning::Values) return true;
  if (options.meaning == Meaning::Indices || labels.target().size() > 1 || encoding.multi_label ||
      encoding.separator)
    return false;
  const Census census = Cells(labels.table(), {}).census(0);
  // Lists of the numbers of classes look like decimals, and decimals with a few words are numbers with slips.
  const bool may_be_lists = census.texts > 0 || !labels.has_fractions();
  if (!census.is_numeric() || (may_be_lists && !find_separator(labels, {}).empty())) return false;
  if (labels.has_fractions()) return true;
  if (census.texts > 0) return false;
  const std::vector<double> values = present(labels.numbers().values);
  const auto is_answer = [](double value) { return value == 0 || value == 1; };
  return (options.are_probabilities && std::ranges::all_of(values, is_answer)) || !are_classes(values);
}

bool often_has_not_one_label(const LabelColumns& labels) {
  constexpr int64_t kRowsForEachMistake = 20;
  int64_t others = 0;
  for (int64_t row = 0; row < labels.size(); ++row) {
    if (const auto found = labels.labels(row, ""); found && found->size() != 1) ++others;
  }
  return others * kRowsForEachMistake >= labels.size();
}

class ClassReader {
 public:
  ClassReader(const LabelColumns& labels, const TextTargetEncoding& encoding)
      : labels_(labels),
        encoding_(encoding),
        classes_(encoding.classes, /*by_value=*/true),
        separator_(encoding.separator && (!encoding.separator->empty() || encoding.multi_label != true)
                       ? *encoding.separator
                       : find_separator(labels, encoding.multi_label)) {}

  /// Nothing for a row without a label.
  std::optional<LabelSet> read(int64_t row) const {
    const std::optional<std::vector<std::string>> names = labels_.labels(row, separator_);
    if (!names || (names->empty() && encoding_.multi_label != true)) return std::nullopt;
    std::set<int32_t> numbers;
    for (const std::string& name : *names) numbers.insert(number_of(name, row));
    if (numbers.size() > 1 && encoding_.multi_label != true) {
      fail<InputError>(
          "{}: the text has several labels, and the model gives one; if that may be, train with "
          "data.multi_label, or give "
          "a folder the problem_type multi_label_classification",
          labels_.place(row));
    }
    if (numbers.size() < names->size() && encoding_.classes == std::vector<std::string>{"0", "1"}) {
      fail<InputError>(
          "{}: the list says 0 or 1 of each class; list the names of the labels, or give each class a column",
          labels_.place(row));
    }
    return LabelSet(numbers.begin(), numbers.end());
  }

 private:
  int32_t number_of(const std::string& name, int64_t row) const {
    if (const std::optional<int64_t> number = classes_.find(name)) return static_cast<int32_t>(*number);
    for (int32_t number = 0; encoding_.takes_numbers && number < std::ssize(encoding_.classes); ++number) {
      if (std::to_string(number) == name) return number;
    }
    const size_t count = encoding_.classes.size();
    fail<InputError>("{}: the label {} is none of the {} classes of training, such as {}{}",
                     labels_.place(row), in_quotes(name), count, in_quotes(encoding_.classes.front()),
                     encoding_.takes_numbers ? fmt::format(", nor an id from 0 to {}", count - 1) : "");
  }

  const LabelColumns& labels_;
  const TextTargetEncoding& encoding_;
  CategoryIndex classes_;
  std::string separator_;
};

}  // namespace

TextTargetEncoding fit_targets(LabelColumns& labels, TextTargetEncoding encoding,
                               const TextTargetOptions& options, std::vector<std::string>& warnings) {
  if (!encoding.classes.empty() || encoding.quantity) return encoding;
  if (holds_numbers(labels, encoding, options)) {
    const auto [values, unit] = labels.numbers();
    const std::string name = labels.target().front();
    return {.quantity = options.are_probabilities ? Quantity{.name = name}
                                                  : fit_quantity(name, unit, present(values))};
  }
  const io::Table& table = labels.table();
  const bool has_one_column = table.columns().size() == 1;
  const bool is_stated = encoding.multi_label || encoding.separator;
  if (!encoding.separator) encoding.separator = find_separator(labels, encoding.multi_label);
  const std::string& separator = *encoding.separator;
  if (!encoding.multi_label)
    encoding.multi_label = has_one_column ? !separator.empty() : often_has_not_one_label(labels);
  if (!is_stated && !separator.empty() && !labels.lists_several_names()) {
    warnings.push_back(
        fmt::format("{}: took cells with {} in them for several labels of one text; data.multi_label says "
                    "whether that is meant",
                    table.source().name, in_quotes(separator)));
  }
  // Among several labels, "None" says that there are none.
  if (encoding.multi_label == false) labels.take_words_as_labels({});
  std::vector<int64_t> rows(labels.size());
  std::iota(rows.begin(), rows.end(), 0);
  encoding.classes = labels.find_classes(rows, separator, encoding.multi_label == true, warnings);
  return encoding;
}

TextTargets read_targets(TextRows& rows, const TextTargetEncoding& encoding, const TextTargetOptions& options,
                         std::vector<std::string>& warnings) {
  LabelColumns labels = std::exchange(rows.labels, {}).value();
  const std::string& name = labels.table().source().name;
  const bool multi_label = encoding.multi_label == true;
  if (multi_label) labels.require_columns(encoding.classes);
  if (!multi_label && !encoding.quantity) labels.take_words_as_labels(encoding.classes);
  const Numbers numbers = encoding.quantity ? labels.numbers() : Numbers();
  const std::vector<double>& values = numbers.values;
  if (encoding.quantity) labels.require_unit(numbers, *encoding.quantity);
  const ClassReader classes(labels, encoding);
  TextTargets targets{encoding};
  std::map<LabelSet, int32_t> indices;
  RowTally unlabeled;
  size_t kept = 0;
  for (int64_t row = 0; row < labels.size(); ++row) {
    const std::optional<LabelSet> set = encoding.quantity ? std::nullopt : classes.read(row);
    if (encoding.quantity ? std::isnan(values[row]) : !set) {
      unlabeled.add(labels.line(row));
      if (options.skip_unlabeled) continue;
      if (!multi_label)
        fail<InputError>("{}: the text has no label; data.skip_unlabeled leaves such rows out",
                         labels.place(row));
    }
    rows.lines[kept] = rows.lines[row];
    rows.offsets[kept++] = rows.offsets[row];
    if (encoding.quantity) {
      targets.values.push_back(values[row]);
      continue;
    }
    const auto [entry, is_new] = indices.emplace(set.value_or(LabelSet()), targets.sets.size());
    if (is_new) targets.sets.push_back(entry->first);
    targets.set_of_row.push_back(entry->second);
  }
  if (kept == 0) fail<InputError>("{}: no row has a label", name);
  rows.offsets.resize(kept);
  rows.lines.resize(kept);
  if (unlabeled.count() > 0) {
    warnings.push_back(fmt::format(
        "{}: there is no label in {}; {}", name, unlabeled.lines(labels.table().source()),
        options.skip_unlabeled ? "such rows are left out" : "that counts as having none of the classes"));
  }
  return targets;
}

}  // namespace ramet::data
