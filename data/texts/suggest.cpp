#include <ramet/core/check.h>
#include <ramet/core/message_text.h>
#include <ramet/data/table/cells.h>
#include <ramet/data/table/label_columns.h>
#include <ramet/data/table/table_file.h>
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

/// The first of these `loose_key`s that the table has.
std::optional<size_t> column_among(const io::Table& table, std::initializer_list<std::string_view> usual) {
  const std::vector<std::string>& names = table.columns();
  for (const std::string_view name : usual) {
    const auto found = std::ranges::find(names, name, io::loose_key);
    if (found != names.end()) return found - names.begin();
  }
  return std::nullopt;
}

/// Only its name makes a column one of negatives.
Columns likely_pair(const io::Table& table) {
  const auto anchor = column_among(table, {"anchor", "query", "question"});
  const auto positive = column_among(table, {"positive", "pos", "answer", "passage", "document"});
  const auto negative = column_among(table, {"negative", "neg", "hardnegative", "negative1"});
  Columns found;
  if (anchor && positive) {
    found = {*anchor, *positive};
  } else {
    const Cells cells(table, {});
    const auto id = column_among(table, {"id", "idx", "index"});
    for (size_t column = 0; column < table.columns().size(); ++column) {
      if (column != negative && column != id && !cells.census(column).is_numeric()) found.push_back(column);
    }
    if (found.size() > 2) std::erase_if(found, [&](size_t column) { return !holds_prose(table, column); });
    if (found.size() == 2 && (found[1] == anchor || found[0] == positive)) std::swap(found[0], found[1]);
  }
  if (found.size() != 2) {
    std::vector<std::string> names = table.columns();
    std::ranges::transform(names, names.begin(), in_quotes);
    fail<InputError>(
        "{}: it is unclear which two columns have the pairs; name the anchors and then the positives, each "
        "with --text. The file has {}",
        table.source().name, first_few(names, ", "));
  }
  if (negative) found.push_back(*negative);
  return found;
}

bool has_empty_cell(const io::Table& table, int64_t row, const Columns& columns) {
  return std::ranges::any_of(columns,
                             [&](size_t column) { return io::trim(table.cell(row, column)).empty(); });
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
      survey.has_empty_texts |= has_empty_cell(part, row, texts);
      survey.has_unlabeled_rows |=
          std::ranges::all_of(target, [&](size_t column) { return io::is_missing(part.cell(row, column)); });
    }
  });
  return survey;
}

PairSurvey survey_pairs(const std::filesystem::path& file, const std::vector<std::string>& stated,
                        const io::CsvOptions& form) {
  PairSurvey survey;
  Columns texts;
  std::optional<size_t> grade;
  std::string first_grade;
  read_rows(io::InputFile(file).bytes(), file.string(), form, stated, [&](const io::Table& part) {
    if (texts.empty()) {
      survey.has_header = part.source().has_header;
      texts = stated.empty() ? likely_pair(part) : Cells(part, {}).find(stated);
      for (const size_t column : texts) survey.texts.push_back(part.columns()[column]);
      grade =
          column_among(part, {"label", "score", "isduplicate", "similarity", "similarityscore", "relevance"});
      if (grade && std::ranges::count(texts, *grade) > 0) grade.reset();
      if (grade) first_grade = part.cell(0, *grade);
    }
    for (int64_t row = 0; row < part.size(); ++row) {
      survey.has_empty_texts |= has_empty_cell(part, row, texts);
      if (grade && part.cell(row, *grade) != first_grade) survey.grade = part.columns()[*grade];
    }
  });
  // In a table of nothing but texts, only this tells a first row from a header.
  const auto is_sentence = [](const std::string& name) { return std::ranges::count(name, ' ') >= 4; };
  if (form.header || !stated.empty() || std::ranges::none_of(survey.texts, is_sentence)) return survey;
  io::CsvOptions without_header = form;
  without_header.header = false;
  return survey_pairs(file, stated, without_header);
}

}  // namespace ramet::data
