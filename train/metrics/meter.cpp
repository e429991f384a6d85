#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/train/metrics/meter.h>

#include <algorithm>

namespace ramet::train {

Meter::Meter(Device device) : finite_batches_(zeros({}, {kInt64, device})) {
  const Tensor sums = zeros({2}, {kFloat64, device});
  slots_.push_back({"", sums, sums[0], sums[1]});
}

const Meter::Slot& Meter::slot(const std::string& name, int64_t size, bool is_mean) {
  for (const Slot& known : slots_) {
    if (known.name != name || known.is_mean() != is_mean) continue;
    RAMET_CHECK(known.sums.numel() == size, "the metric {} gave {} terms, and now gives {}", name,
                known.sums.numel(), size);
    return known;
  }
  check_score_name(name);
  const Tensor sums = zeros({size}, {kFloat64, finite_batches_.device()});
  return slots_.emplace_back(is_mean ? Slot{name, sums, sums[0], sums[1]} : Slot{name, sums});
}

void Meter::reset(const ScoreSums& start) {
  for (const Slot& each : slots_) each.sums.zero_();
  slots_.front().sum.fill_(start.loss);
  slots_.front().count.fill_(start.loss_weight);
  for (const auto& [entries, is_mean] : {std::pair{&start.means, true}, {&start.terms, false}}) {
    for (const auto& [name, sums] : *entries)
      slot(name, std::ssize(sums), is_mean).sums.copy_(tensor(sums, {kFloat64, Device(kCPU)}));
  }
  finite_batches_.fill_(start.finite_batches);
  samples_ = start.samples;
  batches_ = start.batches;
}

void Meter::add_to(const Slot& slot, const Tensor& sum, const Tensor& count) {
  for (const auto& [total, term] : {std::pair{&slot.sum, &sum}, {&slot.count, &count}}) {
    if (!term->defined()) continue;
    RAMET_CHECK(term->numel() == 1, "the sum and the count of \"{}\" must be one value each, but one is {}",
                slot.name.empty() ? "loss" : slot.name, term->sizes());
    total->add_(term->dim() == 0 ? term->detach() : term->detach().reshape({}));
  }
}

void Meter::add_mean(const Mean& mean) { add_to(slot(mean.name, 2, /*is_mean=*/true), mean.sum, mean.count); }

void Meter::add_loss(const Tensor& sum, const Tensor& weight) { add_to(slots_.front(), sum, weight); }

void Meter::add_terms(const std::string& name, const Tensor& terms) {
  slot(name, terms.numel(), /*is_mean=*/false).sums.add_(terms.detach().flatten());
}

Tensor Meter::flattened() const {
  std::vector<Tensor> parts(slots_.size());
  std::ranges::transform(slots_, parts.begin(), &Slot::sums);
  return cat(parts);
}

void Meter::add_flattened(const Meter& source, const Tensor& sums) {
  int64_t first = 0;
  for (const Slot& theirs : source.slots_) {
    const int64_t size = theirs.sums.numel();
    slot(theirs.name, size, theirs.is_mean()).sums.add_(sums.narrow(0, first, size));
    first += size;
  }
}

void Meter::end_batch(int64_t samples) {
  // A sum that is not finite stays so, which stops this count at the first bad batch.
  finite_batches_.add_(isfinite(slots_.front().sum));
  samples_ += samples;
  ++batches_;
}

ScoreSums Meter::read() const {
  ScoreSums sums{.loss = slots_.front().sum.item<double>(),
                 .loss_weight = slots_.front().count.item<double>(),
                 .samples = samples_,
                 .batches = batches_,
                 .finite_batches = finite_batches_.item<int64_t>()};
  for (const Slot& each : std::span(slots_).subspan(1))
    (each.is_mean() ? sums.means : sums.terms).push_back({each.name, each.sums.to_vector<double>()});
  return sums;
}

}  // namespace ramet::train
