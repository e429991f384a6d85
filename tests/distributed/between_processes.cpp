// tests/python/test_processes.py starts these under mpirun, one at a time.

#include <distributed/transfer_checks.h>
#include <ramet/core/check.h>
#include <ramet/train/experiment/devices.h>

#include <cstdlib>

namespace ramet::testing {
namespace {

using distributed::Member;

/// This process's, which may be more or fewer than another's.
std::vector<Device> own_devices() {
  const char* list = std::getenv("RAMET_TEST_DEVICES");
  return train::parse_devices(list != nullptr ? list : "cpu");
}

/// The first replica waits for a parcel from the last, which calls `instead`.
void wait_in_vain(const std::function<void()>& instead, const ReplicaOptions& options = {}) {
  const auto body = [&](Communicator& group) {
    group.barrier();
    distributed::Transfers transfers;
    if (group.rank() == 0) transfers.receives.push_back({group.size() - 1, zeros({4}, group.device())});
    if (group.rank() == group.size() - 1) instead();
    Member::of(group)->start_transfers(std::move(transfers));
    Member::of(group)->finish_transfers();
  };
  run_replicas(own_devices(), body, options);
}

TEST(Processes, Transfer) {
  run_replicas(own_devices(), [](Communicator& group) {
    check_all_transfers(group);
    if (group.rank() == 0) fmt::print("{} replicas through {}\n", group.size(), group.transport());
  });
}

TEST(Processes, TransferMoreThanOneMessageHolds) {
  run_replicas(own_devices(), [](Communicator& group) {
    const Tensor expected = arange((int64_t{1} << 24) + 3, group.device());
    const Tensor values = group.rank() == 0 ? expected : zeros_like(expected);
    distributed::Transfers transfers;
    (group.rank() == 0 ? transfers.sends : transfers.receives).push_back({1 - group.rank(), values});
    Member::of(group)->start_transfers(std::move(transfers));
    Member::of(group)->finish_transfers();
    EXPECT_TRUE(equal(values, expected));
  });
}

TEST(Processes, AFailureEndsATransfer) {
  EXPECT_ERROR(wait_in_vain([] { fail("a bad sample"); }), "a bad sample");
}

TEST(Processes, AParcelThatNeverComesTimesOut) {
  EXPECT_ERROR(wait_in_vain([] {}, {.timeout_seconds = 2}), "timeout of 2 s");
}

}  // namespace
}  // namespace ramet::testing
