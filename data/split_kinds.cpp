#include <ramet/core/check.h>
#include <ramet/core/random.h>
#include <ramet/data/split_kinds.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <unordered_map>
#include <utility>

namespace ramet::data {
namespace {

template <class IsHeld>
SplitIndices sides_of(size_t size, const IsHeld& is_held) {
  SplitIndices sides;
  for (size_t i = 0; i < size; ++i) (is_held(i) ? sides.validation : sides.train).push_back(i);
  return sides;
}

/// The `what` are the things that cannot be parted.
void require_enough(size_t count, int64_t needed, std::string_view what, const Share& share) {
  if (std::cmp_greater_equal(count, needed)) return;
  fail<InputError>(
      "{} at least {} {}, but the data has {}",
      share.fold == 0 ? "holding out a share takes" : fmt::format("{} folds take", share.folds()), needed,
      what, count);
}

int64_t fewest_parts(const Share& share) { return share.fold == 0 ? 2 : share.folds(); }

/// The samples of each stratum, in the seed's order.
std::map<uint64_t, std::vector<size_t>> ranked_strata(const SampleHashes& keys, const SampleHashes& strata,
                                                      uint64_t seed) {
  // Equal samples are ranked apart, or a table of few different rows would be split by groups.
  std::vector<std::pair<uint64_t, size_t>> order(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) order[i] = {derive_key(keys[i], strata[i]), i};
  std::ranges::sort(order);
  uint64_t previous = 0;
  for (uint64_t repeats = 0; auto& [rank, sample] : order) {
    repeats = std::exchange(previous, rank) == rank ? repeats + 1 : 0;
    rank = derive_key(derive_key(seed, rank), repeats);
  }
  std::ranges::sort(order);
  std::map<uint64_t, std::vector<size_t>> ranked;
  for (const auto& [rank, sample] : order) ranked[derive_key(seed, strata[sample])].push_back(sample);
  return ranked;
}

/// Shares `held` out in proportion to `sizes`. What rounding down leaves goes to the largest remainders.
std::vector<int64_t> quotas_of(const std::vector<int64_t>& sizes, int64_t held) {
  const int64_t all = std::reduce(sizes.begin(), sizes.end());
  std::vector<int64_t> quotas(sizes.size());
  std::ranges::transform(sizes, quotas.begin(), [&](int64_t size) { return size * held / all; });
  const auto takes_last = [&](size_t i) { return quotas[i] + 1 == sizes[i]; };
  std::vector<size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](size_t i) { return std::pair(takes_last(i), -(sizes[i] * held % all)); });
  order.resize(held - std::reduce(quotas.begin(), quotas.end()));
  // A class that is wholly held out cannot be learnt, so the share rather falls a little short.
  const auto spared = std::ranges::count_if(order, takes_last);
  if (2 * spared <= held) std::erase_if(order, takes_last);
  for (const size_t i : order) ++quotas[i];
  return quotas;
}

struct Group {
  uint64_t rank;
  int64_t size;
  bool* is_held;
};

void hold_out_first(const std::vector<Group>& groups, double samples, double fraction) {
  const auto limit = static_cast<uint64_t>(fraction * 0x1p64);
  const double wanted = fraction * samples;
  const double tolerance = std::min(wanted, samples - wanted) / 2;
  // Of the cuts that come close enough, or else closest, it takes the one nearest to the limit's.
  const auto usual = std::ranges::lower_bound(groups, limit, {}, &Group::rank) - groups.begin();
  std::tuple<double, int64_t, int64_t> best{HUGE_VAL, 0, 0};
  int64_t held = 0;
  for (int64_t cut = 1; cut < std::ssize(groups); ++cut) {
    held += groups[cut - 1].size;
    const double miss = std::max(std::abs(static_cast<double>(held) - wanted), tolerance);
    best = std::min(best, {miss, std::abs(cut - usual), cut});
  }
  for (int64_t i = 0; i < std::get<2>(best); ++i) *groups[i].is_held = true;
}

/// The largest group that is left goes to the smallest fold.
void hold_out_fold(std::vector<Group> groups, const Share& share) {
  std::ranges::stable_sort(groups, std::greater(), &Group::size);
  std::vector<int64_t> sizes(share.folds());
  for (const Group& group : groups) {
    const auto smallest = std::ranges::min_element(sizes);
    *smallest += group.size;
    *group.is_held = smallest - sizes.begin() + 1 == share.fold;
  }
}

}  // namespace

int64_t Share::folds() const { return std::llround(1 / fraction); }

SplitIndices random_split(int64_t size, const Share& share) {
  if (share.fold == 0) return hold_out_indices(size, share.fraction, share.seed);
  SampleHashes places(size);
  std::iota(places.begin(), places.end(), 0);
  return stratified_split(places, SampleHashes(size), share);
}

SplitIndices stratified_split(const SampleHashes& keys, const SampleHashes& strata, const Share& share) {
  RAMET_CHECK(keys.size() == strata.size(), "there are {} keys for {} samples", keys.size(), strata.size());
  require_enough(keys.size(), fewest_parts(share), "samples", share);
  const auto ranked = ranked_strata(keys, strata, derive_key(share.seed, "hold_out"));
  std::vector<bool> held(keys.size());
  if (share.fold > 0) {
    for (int64_t dealt = 0; const auto& [stratum, samples] : ranked) {
      for (const size_t sample : samples) held[sample] = dealt++ % share.folds() + 1 == share.fold;
    }
  } else {
    std::vector<int64_t> sizes;
    sizes.reserve(ranked.size());
    for (const auto& [stratum, samples] : ranked) sizes.push_back(std::ssize(samples));
    const int64_t wanted = std::llround(share.fraction * static_cast<double>(keys.size()));
    const std::vector<int64_t> quotas =
        quotas_of(sizes, std::clamp<int64_t>(wanted, 1, std::ssize(keys) - 1));
    for (auto quota = quotas.begin(); const auto& [stratum, samples] : ranked) {
      for (const size_t sample : std::span(samples).first(*quota++)) held[sample] = true;
    }
  }
  return sides_of(held.size(), [&](size_t i) -> bool { return held[i]; });
}

SampleHashes strata_of_numbers(const std::vector<double>& values) {
  constexpr size_t kStrata = 10;
  std::vector<double> sorted = values;
  std::ranges::sort(sorted);
  SampleHashes strata(values.size());
  std::ranges::transform(values, strata.begin(), [&](double value) {
    return (std::ranges::lower_bound(sorted, value) - sorted.begin()) * kStrata / sorted.size();
  });
  return strata;
}

uint64_t group_rank(uint64_t group, uint64_t seed) { return derive_key(derive_key(seed, "hold_out"), group); }

SplitIndices group_split(const SampleHashes& groups, const Share& share) {
  struct State {
    int64_t size = 0;
    bool is_held = false;
  };
  std::unordered_map<uint64_t, State> states;
  for (const uint64_t group : groups) ++states[group].size;
  require_enough(states.size(), fewest_parts(share), "groups", share);
  std::vector<Group> ranked;
  ranked.reserve(states.size());
  for (auto& [group, state] : states)
    ranked.push_back({group_rank(group, share.seed), state.size, &state.is_held});
  std::ranges::sort(ranked, {}, &Group::rank);
  if (share.fold > 0) {
    hold_out_fold(std::move(ranked), share);
  } else {
    hold_out_first(ranked, static_cast<double>(groups.size()), share.fraction);
  }
  return sides_of(groups.size(), [&](size_t i) { return states[groups[i]].is_held; });
}

SplitIndices time_split(const std::vector<double>& times, const Share& share) {
  std::vector<double> sorted = times;
  std::ranges::sort(sorted);
  // The places at which a new time begins.
  std::vector<int64_t> starts;
  for (int64_t i = 0; i < std::ssize(sorted); ++i) {
    if (i == 0 || sorted[i] != sorted[i - 1]) starts.push_back(i);
  }
  const int64_t cuts = share.fold == 0 ? 1 : share.folds();
  require_enough(starts.size(), cuts + 1, "different times", share);

  std::vector<double> first_times;
  auto taken = starts.begin();
  for (int64_t cut = 1; cut <= cuts; ++cut) {
    const double before =
        share.fold == 0 ? 1 - share.fraction : static_cast<double>(cut) / static_cast<double>(cuts + 1);
    // Each later period is left a time of its own.
    taken = std::ranges::min_element(taken + 1, starts.end() - (cuts - cut), {}, [&](int64_t start) {
      return std::abs(static_cast<double>(start) - before * static_cast<double>(sorted.size()));
    });
    first_times.push_back(sorted[*taken]);
  }
  first_times.push_back(HUGE_VAL);
  const int64_t period = std::max<int64_t>(share.fold, 1);
  SplitIndices sides = sides_of(times.size(), [&](size_t i) { return times[i] >= first_times[period - 1]; });
  std::erase_if(sides.validation, [&](int64_t i) { return times[i] >= first_times[period]; });
  return sides;
}

}  // namespace ramet::data
