// NCCL between two processes that share the first GPU. NCCL takes them for two machines, since they differ in
// NCCL_HOSTID, and connects them over loopback. So even one GPU runs the real collectives.

#include <ramet/core/cuda.h>
#include <ramet/core/kernels/graph.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cuda/replica_threads.h"
#include "support/assertions.h"
#include "support/temp_folder.h"

namespace ramet::testing {
namespace {

using distributed::Transport;

const Device kGpu(kCUDA, 0);
/// Set in the second process. It names the folder with the ids of the groups.
constexpr const char* kFolderVariable = "RAMET_TEST_NCCL_FOLDER";
constexpr double kTimeoutSeconds = 60;

void set_environment(int rank, const std::filesystem::path& folder) {
  setenv("NCCL_HOSTID", ("ramet-test-" + std::to_string(rank)).c_str(), 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_NET", "Socket", 1);
  setenv("RAMET_SIMULATOR_NETWORK", folder.c_str(), 1);
}

std::string read_file(const std::filesystem::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

void check_collectives(Transport& transport, int rank) {
  // The sizes take NCCL through its protocols for small and for large messages.
  for (const int64_t size : {1, 1000, 1 << 20}) {
    const Tensor sum = (arange(size, kFloat32) * (rank + 1)).to(kGpu);
    transport.all_reduce(sum);
    transport.wait();
    EXPECT_CLOSE(sum, arange(size) * 3, 0);
  }
  const Tensor all = empty({2, 3}, {kBFloat16, kGpu});
  const Tensor bytes = full({5}, rank + 1, kUInt8).to(kGpu);
  transport.all_gather(all, full({3}, rank, kBFloat16).to(kGpu));
  transport.broadcast(bytes, 1);
  transport.wait();
  EXPECT_CLOSE(all, arange(2).unsqueeze(1).expand({2, 3}), 0);
  EXPECT_CLOSE(bytes, full({5}, 2), 0);
}

/// Rank 0 sends more parcels than one group takes, and gets one large one back.
void check_transfers(Transport& transport, int rank) {
  constexpr int kRows = 200;
  const Tensor expected_rows = arange(int64_t{kRows} * 3).view({kRows, 3});
  const Tensor rows = (expected_rows * (1 - rank)).to(kGpu);
  const Tensor large = (arange(1 << 20, kFloat32) * rank).to(kGpu);
  distributed::Transfers transfers;
  for (const Tensor& row : rows.unbind())
    (rank == 0 ? transfers.sends : transfers.receives).push_back({1 - rank, row});
  (rank == 0 ? transfers.receives : transfers.sends).push_back({1 - rank, large});
  transport.transfer({});
  transport.transfer(transfers);
  transport.wait();
  EXPECT_CLOSE(rows, expected_rows, 0);
  EXPECT_CLOSE(large, arange(1 << 20), 0);
}

/// As in a step: a graph starts a bucket's sum, and meanwhile needs another for batch norm.
void check_sums_within_a_graph(Transport& transport, Transport& urgent, int rank) {
  const Tensor bucket = full({1 << 16}, rank + 1.0).to(kGpu);
  const Tensor moments = full({8}, rank + 1.0).to(kGpu);
  const auto graph = kernels::capture_graph(kGpu, [&] {
    bucket.mul_(2);
    kernels::interrupt_graph(kGpu, [&] { transport.all_reduce(bucket); });
    moments.add_(1);
    kernels::interrupt_graph(kGpu, [&] {
      urgent.all_reduce(moments);
      urgent.wait();
      transport.wait();
    });
    bucket.add_(moments[0]);
  });
  graph->replay();
  EXPECT_CLOSE(bucket, full({1 << 16}, 11), 0);
  graph->replay();
  EXPECT_CLOSE(bucket, full({1 << 16}, 56), 0);
}

void take_part(int rank, const std::filesystem::path& folder) {
  const bool may_overlap = kernels::configure_nccl(kGpu).groups_may_overlap;
  const auto join = [&](const char* name) {
    return kernels::join_group(kGpu, membership_of(read_file(folder / name), rank, 2, kTimeoutSeconds));
  };
  const std::unique_ptr<Transport> transport = join("first");
  const std::unique_ptr<Transport> urgent = may_overlap ? join("second") : nullptr;
  check_collectives(*transport, rank);
  check_transfers(*transport, rank);
  check_sums_within_a_graph(*transport, urgent ? *urgent : *transport, rank);
  transport->check_health();
}

/// This program again, as rank 1.
pid_t start_second_process(const std::filesystem::path& folder) {
  setenv(kFolderVariable, folder.c_str(), 1);
  std::string program = std::filesystem::read_symlink("/proc/self/exe");
  std::string brief = "--gtest_brief=1";
  const std::array<char*, 3> arguments = {program.data(), brief.data(), nullptr};
  pid_t process = 0;
  const int error = posix_spawn(&process, program.c_str(), nullptr, nullptr, arguments.data(), environ);
  unsetenv(kFolderVariable);
  if (error != 0) throw std::system_error(error, std::generic_category(), "posix_spawn");
  return process;
}

// NCCL reads NCCL_HOSTID once, so this program has no other test.
TEST(NcclProcesses, TwoShareOneGpu) {
  alarm(2 *
        static_cast<unsigned>(kTimeoutSeconds));  // A process whose partner has died must not keep the GPU.
  if (const char* folder = std::getenv(kFolderVariable)) {
    set_environment(1, folder);
    return take_part(1, folder);
  }
  const TempFolder folder;
  set_environment(0, folder.path());
  kernels::configure_nccl(kGpu);
  for (const char* name : {"first", "second"}) folder.write(name, kernels::new_group_id(kGpu));
  const pid_t second = start_second_process(folder.path());
  EXPECT_NO_THROW(take_part(0, folder.path()));
  int status = -1;
  waitpid(second, &status, 0);
  EXPECT_EQ(status, 0) << "the second process has failed";
}

}  // namespace
}  // namespace ramet::testing
