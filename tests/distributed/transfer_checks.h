#pragma once

// What every transport must do with transfers. Each replica of a group calls these.

#include <ramet/core/communicator.h>
#include <ramet/core/distributed/member.h>
#include <support/assertions.h>

namespace ramet::testing {

/// The `number`-th parcel from one rank to another. Its size, dtype and values depend on all three.
inline Tensor parcel_between(int from, int to, int number) {
  constexpr std::array kDTypes = {kFloat32, kBFloat16, kInt64, kUInt8};
  const int64_t size = number == 1 ? 30'000 + from : 1 + (from + 2 * to + number) % 7;
  return ((arange(size) + (31 * from + 7 * to + number)) % 251).to(kDTypes.at((from + number) % 4));
}

/// Sends `count(from, to)` parcels between each two replicas, and calls `meanwhile` while they travel.
inline void check_parcels(
    Communicator& group, const std::function<int(int from, int to)>& count,
    const std::function<void()>& meanwhile = [] {}) {
  distributed::Transfers transfers;
  std::vector<Tensor> expected;
  for (int peer = 0; peer < group.size(); ++peer) {
    if (peer == group.rank()) continue;
    for (int number = 0; number < count(group.rank(), peer); ++number)
      transfers.sends.push_back({peer, parcel_between(group.rank(), peer, number).to(group.device())});
    for (int number = 0; number < count(peer, group.rank()); ++number) {
      expected.push_back(parcel_between(peer, group.rank(), number));
      transfers.receives.push_back({peer, full_like(expected.back(), 255).to(group.device())});
    }
  }
  const std::vector<distributed::Parcel> received = transfers.receives;
  distributed::Member& member = *distributed::Member::of(group);
  member.start_transfers(std::move(transfers));
  meanwhile();
  member.finish_transfers();
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_CLOSE(received[i].tensor, expected[i], 0);
}

inline void check_uneven_transfers(Communicator& group) {
  check_parcels(group, [](int from, int to) { return (2 * from + to + 2) % 5; });
  check_parcels(group, [](int, int) { return 0; });
  check_parcels(group, [&](int from, int to) { return from == group.size() - 1 && to == 0 ? 2 : 0; });
  check_parcels(group, [](int from, int to) { return from + to == 1 ? 1100 + 200 * from : 1; });
}

inline void check_calls_during_transfers(Communicator& group) {
  const auto collectives = [&] {
    const Tensor started = ones({3}, group.device());
    const Tensor urgent = ones({2}, group.device());
    EXPECT_EQ(group.exchange("x").back(), "x");
    group.start_all_reduce(started);
    const Tensor own = full({group.size()}, group.rank(), {kInt64, group.device()});
    EXPECT_CLOSE(group.all_to_all(own), arange(group.size()), 0);
    group.all_reduce(urgent);
    EXPECT_CLOSE(group.all_gather(own[0]), arange(group.size()), 0);
    group.wait();
    EXPECT_CLOSE(started, full({3}, group.size()), 0);
    EXPECT_CLOSE(urgent, full({2}, group.size()), 0);
  };
  check_parcels(group, [](int from, int /*to*/) { return from == 1 ? 0 : 3; }, collectives);
}

/// Each replica sends its row of a parameter to all others, during a backward that has saved the parameter.
inline void check_transfers_of_views(Communicator& group) {
  std::weak_ptr<const void> storage;
  {
    const Tensor rows = full({group.size(), 5}, group.rank() + 1.0, group.device());
    rows.set_requires_grad(true);
    storage = rows.impl().storage;
    const Tensor loss = (rows * rows).sum();
    distributed::Transfers transfers;
    const Tensor own = rows[group.rank()];
    for (int peer = 0; peer < group.size(); ++peer) {
      if (peer == group.rank()) continue;
      transfers.sends.push_back({peer, own});
      transfers.receives.push_back({peer, rows[peer]});
    }
    distributed::Member& member = *distributed::Member::of(group);
    member.start_transfers(std::move(transfers));
    member.finish_transfers();
    EXPECT_CLOSE(rows, (arange(group.size()) + 1).unsqueeze(1).expand({group.size(), 5}), 0);
    EXPECT_NO_THROW(loss.backward());
  }
  EXPECT_TRUE(storage.expired());
}

inline void check_all_to_all(Communicator& group) {
  const int size = group.size();
  for (const DType dtype : {kBFloat16, kInt64}) {
    for (const int64_t width : {0, 1, 3}) {
      // Transposed, so that the entries are not contiguous.
      const Tensor own =
          (arange(width * size).view({width, size}) + 20 * group.rank()).to(dtype).to(group.device()).t();
      const Tensor expected = arange(size).unsqueeze(1) * 20 + arange(width) * size + group.rank();
      EXPECT_CLOSE(group.all_to_all(own), expected, 0);
    }
  }
}

inline void check_reduce_scatter(Communicator& group) {
  const int size = group.size();
  for (const DType dtype : {kFloat32, kFloat64, kInt64}) {
    for (const int64_t width : {0, 1, 5000}) {
      const Tensor entries = arange(size * width).view({size, width});
      const Tensor own = (entries * (group.rank() + 1)).to(dtype).to(group.device());
      EXPECT_CLOSE(group.reduce_scatter(own), entries[group.rank()] * (size * (size + 1) / 2), 0);
      EXPECT_CLOSE(own, entries * (group.rank() + 1), 0);
    }
  }
  // A 1 is lost when it is added to 2^24, but two that are added up first are not.
  constexpr double kLarge = 1 << 24;
  const Tensor terms = full({size}, group.rank() == 0 ? kLarge : 1.0, group.device());
  EXPECT_CLOSE(group.reduce_scatter(terms), full({}, kLarge), 0);
}

inline void check_all_transfers(Communicator& group) {
  check_all_to_all(group);
  check_reduce_scatter(group);
  if (group.size() == 1) return;
  check_uneven_transfers(group);
  check_calls_during_transfers(group);
  check_transfers_of_views(group);
}

}  // namespace ramet::testing
