#include <fmt/format.h>
#include <ramet/core/ops/elementwise.h>
#include <ramet/models/sampling.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

namespace ramet::models {
namespace {

struct Candidate {
  double weight;  // Its probability, times a factor common to all.
  int64_t id;
};
using Candidates = std::vector<Candidate>;

constexpr auto kLikelier = [](const Candidate& a, const Candidate& b) {
  return a.weight != b.weight ? a.weight > b.weight : a.id < b.id;
};

double weight_of(double weight) { return weight; }
double weight_of(const Candidate& candidate) { return candidate.weight; }

template <class Items>
double total_weight(const Items& items) {
  double total = 0;
  for (const auto& item : items) total += weight_of(item);
  return total;
}

/// The index of the first item with which their weights add up to `level`. It has a weight.
template <class Items>
size_t reaching(const Items& items, double level) {
  size_t last = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    if (weight_of(items[i]) == 0) continue;
    last = i;
    level -= weight_of(items[i]);
    if (level <= 0) break;
  }
  return last;
}

/// The highest `count` scores in place of weights, from the best on. Most others cost one comparison.
template <class Real>
Candidates highest_scores(std::span<const Real> scores, int64_t count) {
  Candidates heap;
  for (int64_t id = 0; id < count; ++id) heap.push_back({scores[id], id});
  std::ranges::make_heap(heap, kLikelier);
  for (int64_t id = count; id < std::ssize(scores); ++id) {
    if (scores[id] <= heap.front().weight) continue;
    std::ranges::pop_heap(heap, kLikelier);
    heap.back() = {scores[id], id};
    std::ranges::push_heap(heap, kLikelier);
  }
  std::ranges::sort_heap(heap, kLikelier);
  return heap;
}

/// The likeliest tokens that have at least `share` of the `total`, from the best on.
template <class Real>
Candidates likely_tokens(std::span<const Real> weights, double share, double total) {
  // Sorting is what costs. The limit falls until enough lie above it, which as a rule is soon.
  constexpr double kStep = 16;
  Candidates found;
  double limit = 1;
  do {
    limit = limit > std::numeric_limits<float>::epsilon() ? limit / kStep : 0;
    found.clear();
    for (int64_t id = 0; id < std::ssize(weights); ++id) {
      if (weights[id] > limit) found.push_back({weights[id], id});
    }
  } while (limit > 0 && total_weight(found) < share * total);
  std::ranges::sort(found, kLikelier);
  return found;
}

template <class Real>
std::span<const Real> elements_of(const Tensor& vector) {
  return {vector.data_ptr<Real>(), static_cast<size_t>(vector.numel())};
}

template <class Real>
int64_t draw_token(const Tensor& logits, const SamplingOptions& options, Generator& generator) {
  const Tensor on_host = logits.detach().to(kCPU, dtype_of<Real>()).contiguous();
  const std::span<const Real> scores = elements_of<Real>(on_host);
  const auto best = on_host.max().item<Real>();
  if (!std::isfinite(best)) throw Error("Sampler: the logits are not finite");
  if (options.temperature == 0) return std::ranges::find(scores, best) - scores.begin();

  Candidates candidates;
  double total = 0;
  if (options.top_k > 0 && options.top_k < std::ssize(scores)) {
    candidates = highest_scores(scores, options.top_k);
    for (Candidate& each : candidates) each.weight = std::exp((each.weight - best) / options.temperature);
    total = total_weight(candidates);
  } else {
    const double temperature = std::clamp<double>(options.temperature, std::numeric_limits<Real>::min(),
                                                  std::numeric_limits<Real>::max());
    const Tensor exponentials = exp((on_host - best) / temperature);
    const std::span<const Real> weights = elements_of<Real>(exponentials);
    total = total_weight(weights);
    if (options.top_p == 1) return static_cast<int64_t>(reaching(weights, generator.uniform() * total));
    candidates = likely_tokens(weights, options.top_p, total);
  }
  if (options.top_p < 1) candidates.resize(reaching(candidates, options.top_p * total) + 1);
  return candidates[reaching(candidates, generator.uniform() * total_weight(candidates))].id;
}

}  // namespace

Sampler::Sampler(const SamplingOptions& options) : options_(options), generator_(options.seed) {
  if (!(options.temperature >= 0 && std::isfinite(options.temperature)))
    throw Error(
        fmt::format("Sampler: temperature must be finite and at least 0, got {}", options.temperature));
  if (options.top_k < 0)
    throw Error(fmt::format("Sampler: top_k must not be negative, got {}", options.top_k));
  if (!(options.top_p > 0 && options.top_p <= 1))
    throw Error(fmt::format("Sampler: top_p must be in (0, 1], got {}", options.top_p));
}

int64_t Sampler::draw(const Tensor& logits) {
  if (logits.dim() != 1 || logits.numel() == 0)
    throw Error(fmt::format("Sampler: expected logits of [vocab_size], got {}", logits.sizes().str()));
  return logits.dtype() == kFloat64 ? draw_token<double>(logits, options_, generator_)
                                    : draw_token<float>(logits, options_, generator_);
}

}  // namespace ramet::models
