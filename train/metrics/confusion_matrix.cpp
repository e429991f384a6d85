#include <ramet/core/distributed/packing.h>
#include <ramet/core/ops.h>
#include <ramet/train/metrics/confusion_matrix.h>

namespace ramet::train {
namespace {

struct Cell {
  int64_t actual;
  int64_t predicted;
  int64_t count;
};

double share(int64_t part, int64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

double ClassResult::precision() const { return share(correct, predicted); }
double ClassResult::recall() const { return share(correct, samples); }
double ClassResult::f1() const { return share(2 * correct, samples + predicted); }

void ConfusionMatrix::add(const MetricInput& rows) {
  const std::vector<int64_t> predicted = rows.predicted.argmax(1).to_vector<int64_t>();
  for (size_t i = 0; const int64_t label : rows.actual.to_vector<int64_t>())
    ++counts_[{label, predicted[i++]}];
}

std::string ConfusionMatrix::pack() const {
  std::string message;
  for (const auto& [pair, count] : counts_)
    message += distributed::pack(Cell{pair.first, pair.second, count});
  return message;
}

void ConfusionMatrix::add_packed(std::string_view message) {
  while (!message.empty()) {
    const auto cell = distributed::take<Cell>(message);
    counts_[{cell.actual, cell.predicted}] += cell.count;
  }
}

std::vector<ClassResult> ConfusionMatrix::classes() const {
  if (counts_.empty()) return {};
  std::vector<ClassResult> results;
  results.reserve(class_names_.size());
  for (const std::string& name : class_names_) results.push_back({name});
  for (const auto& [pair, count] : counts_) {
    results.at(pair.first).samples += count;
    results.at(pair.second).predicted += count;
    if (pair.first == pair.second) results[pair.first].correct += count;
  }
  return results;
}

Json ConfusionMatrix::to_json() const {
  Json::Array counts;
  for (const auto& [pair, count] : counts_) counts.emplace_back(Json::Array{pair.first, pair.second, count});
  return Json::Object{{"classes", Json::array_of(class_names_)}, {"counts", std::move(counts)}};
}

}  // namespace ramet::train
