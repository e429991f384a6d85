#include <fmt/format.h>
#include <ramet/cli/data_text.h>
#include <ramet/cli/text.h>
#include <ramet/core/message_text.h>
#include <ramet/data/table/windows.h>

#include <algorithm>

namespace ramet::cli {
namespace {

using train::ClassResult;
using train::Json;
using Rows = std::vector<std::vector<std::string>>;

constexpr size_t kWidestPrintedMatrix = 20;
constexpr size_t kWidestJsonMatrix = 256;

double iou_of(const ClassResult& result) { return result.f1() / (2 - result.f1()); }

std::vector<std::vector<int64_t>> matrix_of(const train::ConfusionMatrix& confusions, size_t classes) {
  std::vector matrix(classes, std::vector<int64_t>(classes));
  for (const auto& [pair, count] : confusions.counts()) matrix[pair.first][pair.second] = count;
  return matrix;
}

std::string matrix_text(const train::ConfusionMatrix& confusions, const std::vector<ClassResult>& classes) {
  // Where names would make the table too wide, columns go by number.
  constexpr size_t kWidestNames = 80;
  size_t width = 0;
  for (const ClassResult& result : classes) width += result.name.size() + 2;
  const bool numbered = width > kWidestNames;
  Rows rows{{""}};
  for (size_t i = 0; const std::vector<int64_t>& counts : matrix_of(confusions, classes.size())) {
    const std::string& name = classes[i].name;
    rows.front().push_back(numbered ? std::to_string(i) : name);
    rows.push_back({numbered ? fmt::format("{:>2} {}", i, name) : name});
    for (const int64_t count : counts) rows.back().push_back(with_commas(count));
    ++i;
  }
  return "Confusion matrix, with a row for each true class and a column for each predicted one:\n" +
         table_text(rows, /*text_columns=*/1);
}

std::string mistakes_text(const train::ConfusionMatrix& confusions, const std::vector<ClassResult>& classes) {
  constexpr size_t kMostShown = 20;
  std::vector<std::pair<std::pair<int64_t, int64_t>, int64_t>> mistakes(confusions.counts().begin(),
                                                                        confusions.counts().end());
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

std::string description_text(const train::DataDescription& description) {
  std::string text = description.table.empty() ? "" : table_text(description.table) + '\n';
  for (const auto& [label, fact] : description.facts)
    text += fmt::format("{:<11} {}\n", label + ':', printable_name(fact));
  return text;
}

std::string details_text(const train::Evaluation& evaluation) {
  const train::ConfusionMatrix& confusions = evaluation.confusions;
  if (const auto mae = evaluation.scores.find("mae"), rmse = evaluation.scores.find("rmse");
      mae && rmse && confusions.counts().empty()) {
    return fmt::format("In the target's unit: mean absolute error {:.6g}, root mean square error {:.6g}\n",
                       *mae, *rmse);
  }
  const std::vector<ClassResult> classes = confusions.classes();
  if (classes.empty()) return "";
  Rows rows{{"Class", "Precision", "Recall", "F1", "Samples"}};
  const bool shows_iou = evaluation.scores.find("iou").has_value();
  if (shows_iou) rows.front().emplace_back("IoU");
  for (const ClassResult& result : classes) {
    if (result.samples + result.predicted == 0) continue;
    rows.push_back({result.name, fmt::format("{:.4f}", result.precision()),
                    fmt::format("{:.4f}", result.recall()), fmt::format("{:.4f}", result.f1()),
                    with_commas(result.samples)});
    if (shows_iou) rows.back().push_back(fmt::format("{:.4f}", iou_of(result)));
  }
  return fmt::format(
      "\n{}\n{}", table_text(rows, /*text_columns=*/1),
      (classes.size() <= kWidestPrintedMatrix ? matrix_text : mistakes_text)(confusions, classes));
}

void add_class_results(const train::Evaluation& evaluation, Json& json) {
  const train::ConfusionMatrix& confusions = evaluation.confusions;
  const std::vector<ClassResult> classes = confusions.classes();
  if (classes.empty()) return;
  Json::Array& results = json.set("classes", Json::Array()).elements();
  for (const ClassResult& result : classes) {
    results.emplace_back(Json::Object{{"name", result.name},
                                      {"precision", result.precision()},
                                      {"recall", result.recall()},
                                      {"f1", result.f1()},
                                      {"samples", result.samples}});
    if (evaluation.scores.find("iou")) results.back().set("iou", iou_of(result));
  }
  if (classes.size() > kWidestJsonMatrix) return;
  Json::Array& rows = json.set("confusion_matrix", Json::Array()).elements();
  for (const std::vector<int64_t>& counts : matrix_of(confusions, classes.size()))
    rows.push_back(Json::array_of(counts));
}

std::string baseline_text(const data::DatasetPtr& validation, Json* json) {
  std::string scores;
  for (const auto& [name, value] : data::naive_forecast_scores(validation)) {
    scores += (scores.empty() ? "" : ", ") + score_text(name, value);
    if (json != nullptr) json->set("naive_" + name, value);
  }
  return scores.empty() ? "" : fmt::format("Repeating the last known target would score {}\n", scores);
}

}  // namespace ramet::cli
