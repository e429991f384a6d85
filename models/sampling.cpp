#include <fmt/format.h>
#include <ramet/models/sampling.h>

#include <algorithm>
#include <cmath>

namespace ramet::models {
namespace {

struct Candidate {
  double weight;  // Its probability, times a factor common to all.
  int64_t id;
};
using Candidates = std::vector<Candidate>;

bool likelier(const Candidate& a, const Candidate& b) {
  return a.weight != b.weight ? a.weight > b.weight : a.id < b.id;
}

double total_weight(const Candidates& candidates) {
  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  return total;
}

/// The first candidate with which their weights add up to `level`.
Candidates::iterator reaching(Candidates& candidates, double level) {
  const auto last = candidates.end() - 1;
  return std::find_if(candidates.begin(), last,
                      [&](const Candidate& each) { return (level -= each.weight) <= 0; });
}

void keep_likeliest(Candidates& candidates, int64_t count) {
  if (count >= std::ssize(candidates)) return;
  std::partial_sort(candidates.begin(), candidates.begin() + count, candidates.end(), likelier);
  candidates.resize(count);
}

void keep_nucleus(Candidates& candidates, double share) {
  const double total = total_weight(candidates);
  // Those below this cannot fill the rest even together. As a rule they are most, and need no sorting.
  const double negligible = (1 - share) * total / static_cast<double>(candidates.size());
  std::erase_if(candidates, [&](const Candidate& each) { return each.weight < negligible; });
  std::ranges::sort(candidates, likelier);
  candidates.erase(reaching(candidates, share * total) + 1, candidates.end());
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
  const std::vector<double> scores = logits.to_vector<double>();
  const auto best = std::ranges::max_element(scores);
  if (!std::isfinite(*best) || std::ranges::any_of(scores, [](double score) { return std::isnan(score); }))
    throw Error("Sampler: the logits are not finite");
  if (options_.temperature == 0) return best - scores.begin();

  Candidates candidates;
  for (int64_t id = 0; id < std::ssize(scores); ++id) {
    const double weight = std::exp((scores[id] - *best) / options_.temperature);
    if (weight > 0) candidates.push_back({weight, id});
  }
  if (options_.top_k > 0) keep_likeliest(candidates, options_.top_k);
  if (options_.top_p < 1) keep_nucleus(candidates, options_.top_p);
  return reaching(candidates, generator_.uniform() * total_weight(candidates))->id;
}

}  // namespace ramet::models
