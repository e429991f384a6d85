#include <ramet/core/guards.h>
#include <ramet/core/ops.h>
#include <ramet/nn/linear.h>
#include <ramet/train/tasks/exact_match.h>

#include <algorithm>

namespace ramet::train {
namespace {

/// The logits of all positions may not fit in memory.
constexpr int64_t kChunkRows = 256;

}  // namespace

ExactMatches::ExactMatches(const Experiment& experiment) : autocast_(experiment.precision() == "bf16") {
  if (!experiment.reports_exact_match()) return;
  const data::Limits limits = experiment.make_loss(kMeta)->limits();
  if (limits.classes) meaning_.emplace(experiment);
  ignored_label_ = limits.ignore_index;
}

void ExactMatches::add(const Tensor& outputs, const nn::Linear* head, const Tensor& targets) {
  if (!meaning_ || outputs.device().is_meta()) return;
  const std::vector<int64_t> labels = targets.to_vector<int64_t>();
  std::vector<int64_t> scored;
  for (int64_t position = 0; position < std::ssize(labels); ++position) {
    if (labels[position] != ignored_label_) scored.push_back(position);
  }

  const AutocastGuard autocast(autocast_);
  const Tensor rows =
      head != nullptr ? outputs.reshape({-1, outputs.size(-1)}) : meaning_->class_scores(outputs);
  const Tensor places = tensor(scored, {kInt64, outputs.device()});
  std::vector<bool> right(targets.size(0), true);
  const size_t positions = labels.size() / right.size();
  for (int64_t first = 0; first < places.numel(); first += kChunkRows) {
    const Tensor chunk =
        rows.index_select(0, places.narrow(0, first, std::min(kChunkRows, places.numel() - first)));
    const Tensor logits = head != nullptr ? nn::call_forward(*head, chunk) : chunk;
    for (int64_t i = first; const int64_t predicted : logits.argmax(1).to_vector<int64_t>()) {
      const int64_t position = scored[i++];
      if (predicted != labels[position]) right[position / positions] = false;
    }
  }
  count_ += std::count(right.begin(), right.end(), true);
}

Metrics ExactMatches::means(const MetricSums& sums) const {
  Metrics metrics = sums.means();
  if (meaning_ && sums.samples > 0)
    metrics.exact_match = static_cast<double>(sums.exact_matches) / static_cast<double>(sums.samples);
  return metrics;
}

}  // namespace ramet::train
