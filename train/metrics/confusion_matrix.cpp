#include <ramet/core/distributed/packing.h>
#include <ramet/core/ops.h>
#include <ramet/train/metrics/confusion_matrix.h>

#include <cmath>

namespace ramet::train {
namespace {

using Kind = OutputMeaning::Kind;

// A packed breakdown is one `Sums`, then a `Cell` for each confusion.
struct Sums {
  int64_t samples;
  double absolute_errors;
  double squared_errors;
};
struct Cell {
  int64_t actual;
  int64_t predicted;
  int64_t count;
};

double share(int64_t part, int64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

bool predicts_tokens(const data::DatasetInfo& info, const OutputMeaning& meaning) {
  return info.vocab_size > 0 && std::ssize(meaning.class_names()) >= info.vocab_size &&
         info.target_shape == info.input_shape;
}

}  // namespace

double ClassResult::precision() const { return share(correct, predicted); }
double ClassResult::recall() const { return share(correct, samples); }
double ClassResult::f1() const { return share(2 * correct, samples + predicted); }

Breakdown::Breakdown(const Experiment& experiment)
    : meaning_(experiment),
      predicts_tokens_(predicts_tokens(experiment.data_info(), meaning_)),
      ignored_label_(experiment.make_loss(kMeta)->limits().ignore_index) {}

void Breakdown::add(const Tensor& outputs, const Tensor& targets) {
  // A user's own loss may take targets that are nothing like the outputs.
  if (meaning_.kind() == Kind::Values && outputs.numel() != targets.numel()) return;
  samples_ += outputs.size(0);
  if (meaning_.kind() == Kind::Classes && !predicts_tokens_) add_classes(outputs, targets);
  if (meaning_.kind() != Kind::Values) return;
  const Tensor errors = meaning_.values(outputs) - meaning_.values(targets);
  absolute_errors_ += abs(errors).sum().item<double>();
  squared_errors_ += (errors * errors).sum().item<double>();
}

std::string Breakdown::pack() const {
  std::string message = distributed::pack(Sums{samples_, absolute_errors_, squared_errors_});
  for (const auto& [pair, count] : confusions_)
    message += distributed::pack(Cell{pair.first, pair.second, count});
  return message;
}

void Breakdown::add_packed(std::string_view message) {
  const auto sums = distributed::unpack<Sums>(message);
  samples_ += sums.samples;
  absolute_errors_ += sums.absolute_errors;
  squared_errors_ += sums.squared_errors;
  message.remove_prefix(sizeof(Sums));
  for (size_t i = 0; i < message.size() / sizeof(Cell); ++i) {
    const auto cell = distributed::unpack<Cell>(message, i);
    confusions_[{cell.actual, cell.predicted}] += cell.count;
  }
}

void Breakdown::add_classes(const Tensor& outputs, const Tensor& targets) {
  const Tensor predicted = meaning_.class_scores(outputs).argmax(1).cpu().contiguous();
  const Tensor actual = meaning_.true_classes(targets).cpu().contiguous();
  for (int64_t i = 0; i < actual.numel(); ++i) {
    const int64_t label = actual.data_ptr<int64_t>()[i];
    if (label != ignored_label_) ++confusions_[{label, predicted.data_ptr<int64_t>()[i]}];
  }
}

std::vector<ClassResult> Breakdown::classes() const {
  if (confusions_.empty()) return {};
  std::vector<ClassResult> results;
  for (const std::string& name : meaning_.class_names()) results.push_back({name});
  for (const auto& [pair, count] : confusions_) {
    results.at(pair.first).samples += count;
    results.at(pair.second).predicted += count;
    if (pair.first == pair.second) results[pair.first].correct += count;
  }
  return results;
}

Json Breakdown::confusions_json() const {
  Json::Array counts;
  for (const auto& [pair, count] : confusions_)
    counts.emplace_back(Json::Array{pair.first, pair.second, count});
  return Json::Object{{"classes", Json::array_of(meaning_.class_names())}, {"counts", std::move(counts)}};
}

std::optional<ValueErrors> Breakdown::value_errors() const {
  if (meaning_.kind() != Kind::Values || samples_ == 0) return std::nullopt;
  const auto count = static_cast<double>(samples_ * meaning_.size());
  return ValueErrors{absolute_errors_ / count, std::sqrt(squared_errors_ / count)};
}

}  // namespace ramet::train
