#include <fmt/ranges.h>
#include <ramet/cli/data_text.h>
#include <ramet/cli/text.h>
#include <ramet/core/message_text.h>
#include <ramet/data/table/cells.h>

#include <algorithm>

namespace ramet::cli {
namespace {

using train::ClassResult;
using train::Json;
using Rows = std::vector<std::vector<std::string>>;

constexpr size_t kWidestPrintedMatrix = 20;
constexpr size_t kWidestJsonMatrix = 256;

/// "3: a, b, c", cut short if there are many.
std::string counted_names(std::vector<std::string> names, size_t most) {
  const size_t count = names.size();
  names.resize(std::min(count, most));
  for (std::string& name : names) name = name.empty() ? "(missing)" : data::in_quotes(name);
  return fmt::format("{}: {}{}", with_commas(count), fmt::join(names, ", "), count > most ? ", ..." : "");
}

std::string statistics(const Json& column) {
  const std::string& unit = column["unit"].string();
  const double mean = column["mean"].number();
  return (column.has("constant") ? fmt::format("always {:.6g}", mean)
                                 : fmt::format("mean {:.6g}, std {:.6g}", mean, column["std"].number())) +
         (unit.empty() ? "" : ", in " + unit);
}

std::string columns_text(const Json& fitted) {
  Rows rows{{"Column", "Kind", "In the training rows", "Missing"}};
  for (const Json& column : fitted["features"].elements()) {
    const Json* categories = column.find("categories");
    rows.push_back({column["name"].string(),
                    categories                        ? "categories"
                    : column.has("missing_indicator") ? "number, indicator"
                                                      : "number",
                    categories ? counted_names(categories->strings(), 4) : statistics(column),
                    with_commas(column["missing"].integer())});
  }
  const Json& file = fitted["file"];
  const Json& target = fitted["target"];
  return fmt::format("{}\nFile:       {}, separated by {}, {} a header\nTarget:     {}{}\n", table_text(rows),
                     file["encoding"].string(), file["separator"].dump(),
                     file["header"].boolean() ? "with" : "without", printable_name(target["name"].string()),
                     target.has("mean") ? ", a number with " + statistics(target) : "");
}

std::vector<std::vector<int64_t>> matrix_of(const train::Breakdown& breakdown, size_t classes) {
  std::vector matrix(classes, std::vector<int64_t>(classes));
  for (const auto& [pair, count] : breakdown.confusions()) matrix[pair.first][pair.second] = count;
  return matrix;
}

std::string matrix_text(const train::Breakdown& breakdown, const std::vector<ClassResult>& classes) {
  // Where names would make the table too wide, columns go by number.
  constexpr size_t kWidestNames = 80;
  size_t width = 0;
  for (const ClassResult& result : classes) width += result.name.size() + 2;
  const bool numbered = width > kWidestNames;
  Rows rows{{""}};
  for (size_t i = 0; const std::vector<int64_t>& counts : matrix_of(breakdown, classes.size())) {
    const std::string& name = classes[i].name;
    rows.front().push_back(numbered ? std::to_string(i) : name);
    rows.push_back({numbered ? fmt::format("{:>2} {}", i, name) : name});
    for (const int64_t count : counts) rows.back().push_back(with_commas(count));
    ++i;
  }
  return "Confusion matrix, with a row for each true class and a column for each predicted one:\n" +
         table_text(rows, /*text_columns=*/1);
}

std::string mistakes_text(const train::Breakdown& breakdown, const std::vector<ClassResult>& classes) {
  constexpr size_t kMostShown = 20;
  std::vector<std::pair<std::pair<int64_t, int64_t>, int64_t>> mistakes(breakdown.confusions().begin(),
                                                                        breakdown.confusions().end());
  std::erase_if(mistakes, [](const auto& entry) { return entry.first.first == entry.first.second; });
  std::ranges::stable_sort(mistakes, {}, [](const auto& entry) { return -entry.second; });
  mistakes.resize(std::min(mistakes.size(), kMostShown));
  Rows rows{{"True class", "Taken for", "Times"}};
  for (const auto& [pair, count] : mistakes) {
    rows.push_back({classes[pair.first].name, classes[pair.second].name, with_commas(count)});
  }
  return mistakes.empty() ? "" : "The commonest mistakes:\n" + table_text(rows);
}

}  // namespace

std::string preprocessing_text(const train::Preprocessing& preprocessing) {
  std::string text = preprocessing.values.has("features") ? columns_text(preprocessing.values) : "";
  if (const std::vector<std::string> classes = preprocessing.classes(); !classes.empty()) {
    text += fmt::format("Classes:    {}\n", counted_names(classes, kWidestPrintedMatrix));
  }
  if (const std::optional<data::Tokenizer> tokenizer = preprocessing.tokenizer()) {
    text += fmt::format("Tokenizer:  {}, with {} tokens\n",
                        tokenizer->json().empty() ? "bytes" : "byte-level BPE",
                        with_commas(tokenizer->vocab_size()));
  }
  return text;
}

std::string breakdown_text(const train::Breakdown& breakdown) {
  if (const std::optional<train::ValueErrors> errors = breakdown.value_errors()) {
    return fmt::format("In the target's unit: mean absolute error {:.6g}, root mean square error {:.6g}\n",
                       errors->mean_absolute, errors->root_mean_square);
  }
  const std::vector<ClassResult> classes = breakdown.classes();
  if (classes.empty()) return "";
  Rows rows{{"Class", "Precision", "Recall", "F1", "Samples"}};
  for (const ClassResult& result : classes) {
    if (result.samples + result.predicted == 0) continue;
    rows.push_back({result.name, fmt::format("{:.4f}", result.precision()),
                    fmt::format("{:.4f}", result.recall()), fmt::format("{:.4f}", result.f1()),
                    with_commas(result.samples)});
  }
  return fmt::format(
      "\n{}\n{}", table_text(rows, /*text_columns=*/1),
      (classes.size() <= kWidestPrintedMatrix ? matrix_text : mistakes_text)(breakdown, classes));
}

void add_breakdown(const train::Breakdown& breakdown, Json& json) {
  if (const std::optional<train::ValueErrors> errors = breakdown.value_errors()) {
    json.set("mae", errors->mean_absolute);
    json.set("rmse", errors->root_mean_square);
  }
  const std::vector<ClassResult> classes = breakdown.classes();
  if (classes.empty()) return;
  Json::Array& results = json.set("classes", Json::Array()).elements();
  for (const ClassResult& result : classes) {
    results.emplace_back(Json::Object{{"name", result.name},
                                      {"precision", result.precision()},
                                      {"recall", result.recall()},
                                      {"f1", result.f1()},
                                      {"samples", result.samples}});
  }
  if (classes.size() > kWidestJsonMatrix) return;
  Json::Array& rows = json.set("confusion_matrix", Json::Array()).elements();
  for (const std::vector<int64_t>& counts : matrix_of(breakdown, classes.size()))
    rows.push_back(Json::array_of(counts));
}

}  // namespace ramet::cli
