#include <ramet/data/overlap.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

namespace ramet::data {
namespace {

/// A count that chance explains stays within this many standard deviations of its mean.
constexpr double kDeviations = 3;

/// The keys that a set can judge, and those that it has.
struct Matches {
  double judged = 0;
  double found = 0;

  Overlap among(size_t keys) const {
    const auto all = static_cast<double>(keys);
    return {std::llround(found * all / judged), judged < all};
  }
};

Matches match(std::span<const uint64_t> keys, const KeyCounts& set, uint64_t bits) {
  Matches matches;
  for (const uint64_t key : keys) {
    matches.judged += set.covers(key) ? 1 : 0;
    matches.found += set.find(key & bits) ? 1 : 0;
  }
  return matches;
}

/// The samples that have a twin in the set.
double repeated(const KeyCounts& set) {
  return static_cast<double>(set.total() - std::ranges::count(set.counts, 1));
}

/// A new sample is among the training samples about as often as one of those is among the others (Good and
/// Turing's estimate). Many more matches than that mean that samples were copied.
bool exceeds_repeat_rate(const Matches& matches, const KeyCounts& trained) {
  if (matches.found == 0) return false;
  const auto size = static_cast<double>(trained.total());
  const double rate = repeated(trained) / size;
  // The rate may be 0 by luck, so the variance comes from both sides.
  const double pooled = std::max(rate, (repeated(trained) + matches.found) / (size + matches.judged));
  const double variance = matches.judged * pooled * (1 - pooled) * (1 + 2 * matches.judged / size);
  // The half is the continuity correction, which matters for a few matches.
  return matches.found - 0.5 > matches.judged * rate + kDeviations * std::sqrt(variance);
}

/// Copies agree in their targets. Where equal inputs often disagree, they are separate observations.
bool has_disagreeing_repeats(const KeyCounts& trained) {
  constexpr double kLeastShare = 0.1;
  const KeyCounts inputs = trained.by_inputs();
  double disagreeing = 0;
  for (size_t i = 0; i < trained.keys.size(); ++i) {
    const int64_t alike = inputs.counts[*inputs.find(trained.keys[i] & ~kTargetBits)];
    if (alike > trained.counts[i]) disagreeing += static_cast<double>(trained.counts[i]);
  }
  return disagreeing > kLeastShare * repeated(inputs);
}

/// Appends the inputs of `count` samples from all over the dataset, as far as it has so many.
void read_inputs(const DatasetPtr& dataset, int64_t count, std::vector<double>& values) {
  if (!dataset || count <= 0) return;
  std::vector<int64_t> indices(std::min(count, dataset->size()));
  for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = i * dataset->size() / std::ssize(indices);
  const Tensor inputs = dataset->get_batch({.indices = indices}).inputs().to(kFloat64).contiguous();
  values.insert(values.end(), inputs.data_ptr<double>(), inputs.data_ptr<double>() + inputs.numel());
}

/// The share of samples that would be among `trained` others if each input took its values independently.
double chance_of_twin(const Split& data, double trained) {
  constexpr int64_t kMostInputs = 4096;
  constexpr int64_t kMostRead = 1024;
  constexpr int64_t kFewestRead = 256;
  const DatasetInfo info = data.validation->info();
  // Texts have other fields, and are not equal by chance.
  if (std::ranges::count(info.all_fields(), "inputs", &Field::name) == 0) return 0;
  const Dims& shape = info.input_shape;
  const int64_t width = shape.product();
  if (width > kMostInputs || shape.size() >= 3) return 0;  // Images are never equal by chance.

  std::vector<double> values;
  read_inputs(data.validation, kMostRead, values);
  read_inputs(data.train, kFewestRead - data.validation->size(), values);
  const int64_t samples = std::ssize(values) / width;
  if (samples < 2) return 0;
  std::vector<double> twins(samples, trained);
  for (int64_t input = 0; input < width; ++input) {
    std::unordered_map<double, double> counts;
    for (int64_t i = 0; i < samples; ++i) ++counts[values[i * width + input]];
    for (int64_t i = 0; i < samples; ++i) {
      // A zero is padding, or follows from the category that another input names.
      const double value = values[i * width + input];
      if (value != 0) twins[i] *= (counts[value] - 1) / static_cast<double>(samples - 1);
    }
  }
  double chance = 0;
  for (const double expected : twins) chance -= std::expm1(-expected);
  return chance / static_cast<double>(samples);
}

}  // namespace

std::vector<uint64_t> all_sample_keys(const DatasetPtr& dataset) {
  constexpr int64_t kBlock = 1 << 16;
  std::vector<uint64_t> keys;
  for (int64_t first = 0; dataset && first < dataset->size(); first += kBlock) {
    std::vector<int64_t> indices(std::min(kBlock, dataset->size() - first));
    std::iota(indices.begin(), indices.end(), first);
    const std::vector<uint64_t> block = dataset->sample_keys(indices);
    if (block.size() != indices.size()) return {};
    keys.reserve(dataset->size());
    keys.insert(keys.end(), block.begin(), block.end());
  }
  return keys;
}

std::vector<bool> find_samples(std::span<const uint64_t> keys, const KeyCounts& wanted,
                               const KeyCounts& trained) {
  std::vector<bool> found(keys.size());
  std::vector<int64_t> left = wanted.counts;
  const auto take = [&](size_t sample, size_t place) {
    if (left[place] <= 0) return;
    --left[place];
    found[sample] = true;
  };
  for (size_t i = 0; i < keys.size(); ++i) {
    if (const std::optional<size_t> place = wanted.find(keys[i])) take(i, *place);
  }
  const KeyCounts trained_inputs = trained.by_inputs();
  for (size_t i = 0; i < keys.size(); ++i) {
    const uint64_t inputs = keys[i] & ~kTargetBits;
    if (found[i] || !wanted.covers(inputs) || trained_inputs.find(inputs)) continue;
    size_t place = std::ranges::lower_bound(wanted.keys, inputs) - wanted.keys.begin();
    for (; !found[i] && place < left.size() && wanted.keys[place] <= (inputs | kTargetBits); ++place)
      take(i, place);
  }
  return found;
}

Overlap find_overlap(std::span<const uint64_t> keys, const KeyCounts& trained, const Split& data) {
  // Inputs that depend on one another make twins likelier than `chance_of_twin` has it.
  constexpr double kAllowance = 3;
  const Matches matches = match(keys, trained, UINT64_MAX);
  if (matches.found == 0) return {};
  const auto exceeds_chance = [&] {
    const double samples = static_cast<double>(trained.total()) / trained.coverage();
    const double expected = kAllowance * matches.judged * chance_of_twin(data, samples);
    return matches.found > expected + kDeviations * std::sqrt(expected);
  };
  const bool copied =
      exceeds_repeat_rate(matches, trained) || (!has_disagreeing_repeats(trained) && exceeds_chance());
  return copied ? matches.among(keys.size()) : Overlap();
}

Overlap find_overlap_of_inputs(std::span<const uint64_t> keys, const KeyCounts& trained, const Split& data) {
  const KeyCounts inputs = trained.by_inputs();
  const Matches matches = match(keys, inputs, ~kTargetBits);
  return exceeds_repeat_rate(matches, inputs) ? matches.among(keys.size())
                                              : find_overlap(keys, trained, data);
}

}  // namespace ramet::data
