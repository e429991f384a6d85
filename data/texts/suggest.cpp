#include <ramet/core/check.h>
#include <ramet/data/table/cells.h>
#include <ramet/data/table/label_columns.h>
#include <ramet/data/texts/rows.h>
#include <ramet/data/texts/suggest.h>
#include <ramet/io/files/input_file.h>
#include <ramet/io/text/number_text.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <unordered_set>

namespace ramet::data {
namespace {

using Columns = std::vector<size_t>;

/// As `loose_key` spells them, the likelier first.
const std::vector<std::vector<std::string_view>> kTextNames{{"text", "textpair"},
                                                            {"text"},
                                                            {"sentence1", "sentence2"},
                                                            {"premise", "hypothesis"},
                                                            {"question1", "question2"},
                                                            {"text1", "text2"},
                                                            {"texta", "textb"},
                                                            {"sentencea", "sentenceb"},
                                                            {"question", "sentence"},
                                                            {"query", "passage"},
                                                            {"sentence"}};

Columns likely_texts(const io::Table& table, const Columns& target) {
  const std::vector<std::string>& names = table.columns();
  for (const std::vector<std::string_view>& usual : kTextNames) {
    Columns found;
    for (const std::string_view name : usual) {
      const size_t column = std::ranges::find(names, name, io::loose_key) - names.begin();
      if (column < names.size() && std::ranges::count(target, column) == 0) found.push_back(column);
    }
    if (found.size() == usual.size()) return found;
  }
  const Cells cells(table, {});
  std::optional<std::tuple<bool, size_t, size_t>> longest;
  for (size_t column = 0; column < names.size(); ++column) {
    if (std::ranges::count(target, column) > 0 || cells.census(column).is_numeric()) continue;
    size_t bytes = 0;
    for (int64_t row = 0; row < table.size(); ++row) bytes += table.cell(row, column).size();
    longest = std::max(longest, std::optional(std::tuple(holds_prose(table, column), bytes, column)));
  }
  if (!longest) fail<InputError>("{}: no column has texts", table.source().name);
  return {std::get<2>(*longest)};
}

/// Whether nearly each row has a value of its own, and that is no measurement.
bool identifies_rows(const io::Table& table, size_t column) {
  std::unordered_set<std::string_view> distinct;
  for (int64_t row = 0; row < table.size(); ++row) distinct.insert(table.cell(row, column));
  const std::string key = io::loose_key(table.columns()[column]);
  if (key == "id" || key == "idx" || key == "index") return true;
  const Census census = Cells(table, {}).census(column);
  return looks_like_identifiers(distinct.size(), table.size()) &&
         !(census.is_numeric() && census.has_marks());
}

std::vector<std::string> likely_target(const io::Table& table, const Columns& texts) {
  Columns inputs = texts;
  for (size_t column = 0; column < table.columns().size(); ++column) {
    if (std::ranges::count(texts, column) == 0 && identifies_rows(table, column)) inputs.push_back(column);
  }
  // With nothing else beside the texts, such a column may be a count to predict.
  if (inputs.size() == table.columns().size() && inputs.size() == texts.size() + 1 &&
      Cells(table, {}).census(inputs.back()).is_numeric() && inputs.back() > texts.back())
    inputs = texts;
  LabelColumns labels(table);
  std::vector<std::string> unused;
  labels.choose_target({}, inputs, "texts", unused);
  return labels.target();
}

}  // namespace

bool holds_prose(const io::Table& table, size_t column) {
  int64_t sentences = 0;
  for (int64_t row = 0; row < table.size(); ++row) {
    const std::string_view cell = table.cell(row, column);
    // Some scripts have no spaces, and take three bytes a character.
    if (std::ranges::count(cell, ' ') >= 2 || (cell.size() > 24 && !io::is_ascii(cell))) ++sentences;
  }
  return 2 * sentences > table.size();
}

TextSurvey survey_texts(const std::filesystem::path& file, const TextColumns& stated,
                        const io::CsvOptions& form) {
  TextSurvey survey{stated};
  Columns texts;
  Columns target;
  const auto choose_columns = [&](const io::Table& part) {
    const Cells cells(part, {});
    survey.has_header = part.source().has_header;
    texts = stated.texts.empty() ? likely_texts(part, cells.find(stated.target)) : cells.find(stated.texts);
    survey.texts.clear();
    for (const size_t column : texts) survey.texts.push_back(part.columns()[column]);
    if (stated.target.empty()) survey.target = likely_target(part, texts);
    target = cells.find(survey.target);
  };
  read_rows(io::InputFile(file).bytes(), file.string(), form, stated.texts, [&](const io::Table& part) {
    if (texts.empty()) choose_columns(part);
    for (int64_t row = 0; row < part.size(); ++row) {
      survey.has_empty_texts |=
          std::ranges::any_of(texts, [&](size_t column) { return io::trim(part.cell(row, column)).empty(); });
      survey.has_unlabeled_rows |=
          std::ranges::all_of(target, [&](size_t column) { return io::is_missing(part.cell(row, column)); });
    }
  });
  return survey;
}

}  // namespace ramet::data
