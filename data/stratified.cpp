#include <ramet/core/random.h>
#include <ramet/data/stratified.h>
#include <ramet/data/subset.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace ramet::data {
namespace {

/// Shares `held` out in proportion to `sizes`. What rounding down leaves goes to the largest remainders.
std::vector<int64_t> quotas_of(const std::vector<int64_t>& sizes, int64_t held, uint64_t seed) {
  const int64_t all = std::reduce(sizes.begin(), sizes.end());
  std::vector<int64_t> quotas(sizes.size());
  std::ranges::transform(sizes, quotas.begin(), [&](int64_t size) { return size * held / all; });
  std::vector<size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](size_t i) { return std::pair(-(sizes[i] * held % all), derive_key(seed, i)); });
  int64_t left = held - std::reduce(quotas.begin(), quotas.end());
  // A stratum gives its last sample only if nothing at all would be held out otherwise.
  for (const size_t i : order) {
    if (left == 0 || quotas[i] + 1 >= sizes[i]) continue;
    ++quotas[i];
    --left;
  }
  if (left == held) ++quotas[order.front()];
  return quotas;
}

}  // namespace

Split hold_out_stratified(const DatasetPtr& dataset, std::span<const int32_t> strata, double fraction,
                          uint64_t seed) {
  const int64_t held = std::ssize(hold_out_indices(std::ssize(strata), fraction, seed).validation);
  std::vector<int64_t> to_come(std::ranges::max(strata) + 1);
  for (const int32_t stratum : strata) ++to_come[stratum];
  std::vector<int64_t> wanted = quotas_of(to_come, held, seed);

  Generator generator(derive_key(seed, "hold_out"));
  std::vector<bool> held_out(strata.size());
  for (size_t i = 0; i < strata.size(); ++i) {
    held_out[i] = std::cmp_less(generator.below(to_come[strata[i]]--), wanted[strata[i]]);
    if (held_out[i]) --wanted[strata[i]];
  }
  return split_by(dataset, held_out);
}

}  // namespace ramet::data
