#pragma once

#include <ramet/core/cpu/runtime/thread_pool.h>

#include <algorithm>
#include <cstdint>
#include <span>

namespace ramet::cpu {

/// About as many cheap element operations as it takes to pay for handing work to another thread.
inline constexpr int64_t kMinTaskCost = int64_t{1} << 14;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// Calls `body(begin, end)` on ranges that cover [0, count), on the device's threads. One item costs about
/// `item_cost` element operations. The ranges depend on the number of threads, so results must not depend on
/// them.
template <class Body>
void parallel_for(Device device, int64_t count, int64_t item_cost, const Body& body) {
  if (count <= 0) return;
  int64_t tasks = std::min(count, count * std::max<int64_t>(item_cost, 1) / kMinTaskCost);
  if (tasks < 2) return body(int64_t{0}, count);
  ThreadPool& pool = pool_of(device);
  tasks = std::min<int64_t>(tasks, pool.size());
  const auto task = [&](int index) { body(count * index / tasks, count * (index + 1) / tasks); };
  pool.run(static_cast<int>(tasks), TaskRef(task));
}

/// The same for items of unlike cost: those before item i cost `costs_before[i]`, which has one more entry.
/// Each costs at least 1.
template <class Body>
void parallel_for_uneven(Device device, std::span<const int64_t> costs_before, const Body& body) {
  const int64_t total = costs_before.back();
  // An item goes to the share that its middle lies in.
  const auto item_at = [&](int64_t cost) {
    if (cost >= total) return std::ssize(costs_before) - 1;
    const auto next = std::ranges::upper_bound(costs_before, cost);
    return next - costs_before.begin() - (cost - next[-1] <= *next - cost ? 1 : 0);
  };
  parallel_for(device, total, 1, [&](int64_t begin, int64_t end) {
    if (const int64_t first = item_at(begin), last = item_at(end); first < last) body(first, last);
  });
}

/// `parallel_for` with `body(item)`.
template <class Body>
void parallel_for_each(Device device, int64_t count, int64_t item_cost, const Body& body) {
  parallel_for(device, count, item_cost, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) body(item);
  });
}

}  // namespace ramet::cpu
