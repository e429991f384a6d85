#include <ramet/data/split_kinds.h>
#include <ramet/data/subset.h>
#include <ramet/train/experiment/held_out_groups.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace ramet::train {

data::KeyCounts group_set(const data::DatasetPtr& dataset) {
  data::KeyCounts set = data::KeyCounts::of(data::groups_of(dataset));
  std::ranges::fill(set.counts, 1);
  return set;
}

data::Overlap in_groups(const data::DatasetPtr& validation, const data::KeyCounts& trained) {
  const auto found = std::ranges::count_if(data::groups_of(validation),
                                           [&](uint64_t group) { return trained.find(group).has_value(); });
  if (found == 0 || trained.limit == UINT64_MAX) return {found};
  const int64_t estimate = std::llround(static_cast<double>(found) / trained.coverage());
  return {std::min(estimate, validation->size()), /*is_estimate=*/true};
}

std::vector<bool> choose_untrained_groups(const std::vector<uint64_t>& groups, const std::vector<bool>& held,
                                          const std::vector<bool>& is_trained, const SampleRecord& earlier,
                                          int64_t wanted, uint64_t seed) {
  struct Group {
    int64_t size = 0;
    bool was_held = false;
    bool is_trained = false;
    bool is_chosen = false;
  };
  std::map<uint64_t, Group> by_rank;
  const auto group_of = [&](size_t sample) -> Group& {
    return by_rank[data::group_rank(groups[sample], seed)];
  };
  for (size_t i = 0; i < groups.size(); ++i) {
    Group& group = group_of(i);
    ++group.size;
    group.was_held |= held[i];
    group.is_trained |= is_trained[i] || earlier.trained_groups.find(groups[i]).has_value();
  }
  // Beyond the record's limit, only a sample that was held out vouches for its group.
  for (size_t i = 0; i < groups.size(); ++i) {
    if (Group& group = group_of(i); !earlier.trained_groups.covers(groups[i]) && !group.was_held)
      group.is_trained = true;
  }
  int64_t fresh = 0;
  for (const auto& [rank, group] : by_rank) fresh += group.is_trained || group.was_held ? 0 : group.size;

  int64_t count = 0;
  const auto take = [&](bool was_held, int64_t most) {
    for (auto& [rank, group] : by_rank) {
      if (group.is_trained || group.was_held != was_held || count + group.size / 2 >= most) continue;
      if (count + group.size == std::ssize(groups)) continue;
      group.is_chosen = true;
      count += group.size;
    }
  };
  // A share of groups may be half as large again as it was meant to be.
  take(/*was_held=*/true, wanted + wanted / 2);
  // Samples are added to be learnt from, so validation takes no more than half of them.
  take(/*was_held=*/false, std::min(wanted, count + fresh / 2));
  std::vector<bool> chosen(groups.size());
  for (size_t i = 0; i < groups.size(); ++i) chosen[i] = group_of(i).is_chosen;
  return chosen;
}

}  // namespace ramet::train
