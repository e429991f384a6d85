#include <ramet/core/check.h>
#include <ramet/core/distributed/packing.h>
#include <ramet/core/guards.h>
#include <ramet/core/ops.h>
#include <ramet/train/metrics/outputs.h>
#include <ramet/train/metrics/plots.h>
#include <ramet/train/metrics/validation.h>

#include <algorithm>
#include <cmath>

namespace ramet::train {
namespace {

using distributed::pack_text;
using distributed::take;
using distributed::take_text;
using Entries = std::vector<ScoreSums::Entry>;

/// Of one replica, for the metrics that keep something of every row.
constexpr size_t kMostKeptBytes = size_t{1} << 30;

std::string pack_entries(const Entries& entries) {
  std::string message;
  for (const auto& [name, sums] : entries)
    message += pack_text(name) +
               pack_text({reinterpret_cast<const char*>(sums.data()), sums.size() * sizeof(double)});
  return pack_text(message);
}

void add_packed_entries(std::string_view message, Entries& totals) {
  while (!message.empty()) {
    const std::string_view name = take_text(message);
    std::string_view sums = take_text(message);
    auto total = std::ranges::find(totals, name, &ScoreSums::Entry::name);
    if (total == totals.end())
      total = totals.insert(total, {std::string(name), std::vector<double>(sums.size() / sizeof(double))});
    RAMET_CHECK(total->sums.size() * sizeof(double) == sums.size(),
                "the terms of {} differ in length between replicas", name);
    for (double& sum : total->sums) sum += take<double>(sums);
  }
}

/// Sums with the same `place` are added in the order of rank.
std::string pack_sums(int64_t place, const ScoreSums& sums) {
  return distributed::pack(place) +
         pack_text(distributed::pack(sums.loss) + distributed::pack(sums.loss_weight) +
                   distributed::pack(sums.samples) + pack_entries(sums.means) + pack_entries(sums.terms));
}

void add_packed_sums(std::string_view message, ScoreSums& totals) {
  totals.loss += take<double>(message);
  totals.loss_weight += take<double>(message);
  totals.samples += take<int64_t>(message);
  add_packed_entries(take_text(message), totals.means);
  add_packed_entries(take_text(message), totals.terms);
}

bool is_count(double sum) { return std::abs(sum) < 0x1p32 && sum == std::trunc(sum); }

}  // namespace

Tensor target_of(const Output& output, const data::Batch& batch) {
  return output.target.empty() ? Tensor() : batch.at(output.target);
}

const Tensor& output_of(const TaskResult& result, size_t index) {
  RAMET_CHECK(index < result.outputs.size() && result.outputs[index].defined(),
              "the task's forward gives {} outputs, and the metrics need output number {}",
              result.outputs.size(), index + 1);
  return result.outputs[index];
}

ValidationTally::ValidationTally(const std::vector<Output>& outputs, const MetricList& metrics,
                                 int64_t samples, Device device)
    : outputs_(outputs), metrics_(metrics), samples_(samples), meter_(device) {
  const auto classes = std::ranges::find_if(outputs, [](const Output& output) {
    return output.kind == Output::Kind::Classes && !output.is_tokens && !output.target.empty();
  });
  if (classes == outputs.end()) return;
  confused_output_ = classes - outputs.begin();
  confusions_ = ConfusionMatrix(classes->class_names);
}

bool ValidationTally::needs_rows(size_t output) const {
  return output == confused_output_ || can_plot(outputs_[output]) ||
         std::ranges::count(metrics_, output, &OutputMetric::output) > 0;
}

void ValidationTally::add(const TaskResult& result, const data::Batch& micro_batch, int64_t first_sample) {
  meter_.add_loss(result.loss_sum, {});
  for (const Mean& mean : result.means) meter_.add_mean(mean);
  for (size_t i = 0; i < outputs_.size() && micro_batch.size() > 0; ++i) {
    if (!needs_rows(i)) continue;
    visit_scored_rows(outputs_[i], output_of(result, i), i == 0 ? result.head : nullptr,
                      target_of(outputs_[i], micro_batch),
                      [&](const MetricInput& rows, std::span<const int64_t> places) {
                        add_rows(i, rows, places, first_sample);
                      });
  }
}

void ValidationTally::add_rows(size_t output, const MetricInput& rows, std::span<const int64_t> places,
                               int64_t first_sample) {
  const AutocastGuard full_precision(false);
  if (output == confused_output_) confusions_.add(rows);
  for (size_t i = 0; i < metrics_.size(); ++i) {
    const auto& [name, its_output, metric, capturable, options] = metrics_[i];
    if (its_output != output) continue;
    if (metric.combine == Metric::Combine::Sum) {
      meter_.add_terms(name, metric.terms(rows));
      continue;
    }
    add_piece(i, first_sample, metric.terms(rows));
    if (pieces_.size() > kMostKeptBytes)
      fail<InputError>("{} would keep more than 1 GB of the validation data's scores; validate on less",
                       name);
  }
  if (!can_plot(outputs_[output])) return;
  std::vector<int64_t> plotted;
  for (int64_t row = 0; row < std::ssize(places); ++row) {
    if (is_plotted(outputs_[output], first_sample + places[row], samples_)) plotted.push_back(row);
  }
  if (plotted.empty()) return;
  const Tensor index = tensor(plotted, {kInt64, rows.predicted.device()});
  add_piece(metrics_.size() + output, first_sample,
            plot_terms(outputs_[output], rows).index_select(0, index));
}

void ValidationTally::add_piece(size_t list, int64_t first_sample, const Tensor& terms) {
  const Tensor numbers = terms.cpu().to(kFloat64).contiguous();
  pieces_ +=
      distributed::pack(PieceHeader{list, first_sample, numbers.dim() == 0 ? Dims{1} : numbers.sizes()});
  pieces_.append(static_cast<const char*>(numbers.data_ptr()), numbers.nbytes());
}

void ValidationTally::end_batch(const Tensor& weight, int64_t samples) {
  meter_.add_loss({}, weight);
  meter_.end_batch(samples);
}

void ValidationTally::end_part(const Tensor& weight, int64_t samples, int64_t first_sample) {
  end_batch(weight, samples);
  ScoreSums sums = meter_.read();
  meter_.reset();
  const auto counts = std::ranges::stable_partition(
      sums.terms, [](const ScoreSums::Entry& entry) { return !std::ranges::all_of(entry.sums, is_count); });
  const std::string packed = pack_entries({counts.begin(), counts.end()});
  std::string_view message = packed;
  add_packed_entries(take_text(message), counts_);
  sums.terms.erase(counts.begin(), counts.end());
  ended_parts_ += pack_sums(first_sample, sums);
}

std::string ValidationTally::pack() const {
  return pack_text(pack_sums(-2, meter_.read()) + pack_sums(-1, {.terms = counts_}) + ended_parts_) +
         pack_text(confusions_.pack()) + pieces_;
}

Evaluation ValidationTally::finish(const std::vector<std::string>& messages) const {
  Evaluation evaluation;
  if (confused_output_) evaluation.confusions = ConfusionMatrix(outputs_[*confused_output_].class_names);
  std::multimap<int64_t, std::string_view> packed_sums;
  std::vector<std::multimap<int64_t, Tensor>> pieces(metrics_.size() + outputs_.size());
  for (std::string_view message : messages) {
    for (std::string_view list = take_text(message); !list.empty();) {
      const auto place = take<int64_t>(list);
      packed_sums.emplace(place, take_text(list));
    }
    evaluation.confusions.add_packed(take_text(message));
    while (!message.empty()) {
      const auto header = take<PieceHeader>(message);
      const Tensor piece = empty(header.sizes, {kFloat64, Device(kCPU)});
      message.remove_prefix(message.copy(static_cast<char*>(piece.data_ptr()), piece.nbytes()));
      pieces[header.list].emplace(header.first_sample, piece);
    }
  }
  ScoreSums sums;
  for (const auto& [place, packed] : packed_sums) add_packed_sums(packed, sums);
  const auto joined = [&](size_t list) {
    std::vector<Tensor> parts;
    for (const auto& [first_sample, piece] : pieces[list]) parts.push_back(piece);
    return cat(parts);
  };

  const Scores summed = finish_sums(sums, metrics_);
  Scores& scores = evaluation.scores = finish_sums(sums, {});
  for (size_t i = 0; i < metrics_.size(); ++i) {
    const OutputMetric& each = metrics_[i];
    scores.others.push_back({each.name, pieces[i].empty() ? summed.find(each.name).value_or(NAN)
                                                          : each.metric.finish(joined(i))});
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!pieces[metrics_.size() + i].empty())
      std::ranges::move(make_plots(outputs_[i], joined(metrics_.size() + i)),
                        std::back_inserter(evaluation.plots));
  }
  return evaluation;
}

}  // namespace ramet::train
