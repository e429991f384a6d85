#include <ramet/core/check.h>
#include <ramet/core/cuda.h>
#include <ramet/core/distributed/layout.h>
#include <ramet/core/distributed/packing.h>
#include <ramet/core/distributed/transport.h>
#include <ramet/core/processes.h>
#include <ramet/core/runtime/warning.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <set>

namespace ramet::distributed {
namespace {

/// Empty for a device that NCCL cannot use.
std::string gpu_identity(Device device) {
  cuda::require(device);
  return device.is_cuda() && kernels::gpu_identity.has(Backend::CUDA) ? kernels::gpu_identity(device) : "";
}

/// NCCL takes processes that differ in this variable for separate machines, which lets them share a GPU.
std::string identity_for_nccl(Device device) {
  const std::string gpu = gpu_identity(device);
  const char* machine = std::getenv("NCCL_HOSTID");
  return gpu.empty() || machine == nullptr ? gpu : gpu + ' ' + machine;
}

/// Equal in processes that mean the same devices. An index alone does not tell, since a scheduler may show
/// each process other GPUs.
std::string list_identity(const std::vector<Device>& devices) {
  std::array<char, 256> machine{};
  gethostname(machine.data(), machine.size() - 1);
  std::string identity = machine.data();
  for (const Device device : devices) identity += ' ' + device.str() + ' ' + gpu_identity(device);
  return identity;
}

/// Why NCCL cannot connect these replicas, given their identities. Empty if it can.
std::string_view obstacle_to_nccl(const std::vector<std::string_view>& gpus, int replicas) {
  const std::set<std::string_view> distinct(gpus.begin(), gpus.end());
  if (distinct.contains("")) return "this build has no NCCL";
  if (std::ssize(gpus) < replicas) return "NCCL cannot reach the replicas on the CPU";
  return distinct.size() < gpus.size() ? "NCCL does not let replicas share a GPU" : "";
}

}  // namespace

std::vector<Device> share_of(const std::vector<Device>& devices, int index, int count) {
  const auto gpus = static_cast<int>(std::ranges::count_if(devices, &Device::is_cuda));
  std::vector<Device> share;
  int gpu = 0;
  for (const Device device : devices) {
    if (!device.is_cuda() || (gpus < count ? gpu == index % gpus : gpu * count / gpus == index))
      share.push_back(device);
    if (device.is_cuda()) ++gpu;
  }
  return share;
}

GroupLayout agree_on_layout(const std::vector<Device>& devices) {
  const int process = processes::rank();
  const std::vector<std::string> lists = processes::exchange(list_identity(devices));
  const auto alike_before = [&](int end) {
    return static_cast<int>(std::count(lists.begin(), lists.begin() + end, lists[process]));
  };
  GroupLayout layout{.devices = share_of(devices, alike_before(process), alike_before(processes::count()))};

  std::string own;
  for (const Device device : layout.devices)
    own.append(pack(device.is_cuda())).append(pack_text(identity_for_nccl(device)));
  const std::vector<std::string> shares = processes::exchange(own);
  std::vector<std::string_view> gpus;
  for (int other = 0; other < processes::count(); ++other) {
    const int first_rank = layout.size;
    if (other == process) layout.first_rank = first_rank;
    for (std::string_view rest = shares[other]; !rest.empty(); ++layout.size) {
      const bool is_gpu = take<bool>(rest);
      if (const std::string_view identity = take_text(rest); is_gpu) gpus.push_back(identity);
    }
    layout.local_sizes.push_back(layout.size - first_rank);
  }
  const std::string_view obstacle = obstacle_to_nccl(gpus, layout.size);
  layout.uses_nccl = obstacle.empty();
  layout.all_on_gpus = std::ssize(gpus) == layout.size;
  if (!layout.uses_nccl && gpus.size() > 1)
    warn_once("nccl", fmt::format("sums between GPUs go through host memory, which is slow: {}", obstacle));
  return layout;
}

}  // namespace ramet::distributed
