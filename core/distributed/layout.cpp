#include <ramet/core/cuda.h>
#include <ramet/core/distributed/layout.h>
#include <ramet/core/distributed/packing.h>
#include <ramet/core/distributed/transport.h>
#include <ramet/core/processes.h>
#include <unistd.h>

#include <algorithm>
#include <set>

namespace ramet::distributed {
namespace {

/// Empty for a device that NCCL cannot use.
std::string nccl_identity(Device device) {
  cuda::require(device);
  return device.is_cuda() && kernels::gpu_identity.has(Backend::CUDA) ? kernels::gpu_identity(device) : "";
}

/// Equal in processes that mean the same devices. An index alone does not tell, since a scheduler may show
/// each process other GPUs.
std::string list_identity(const std::vector<Device>& devices) {
  std::array<char, 256> machine{};
  gethostname(machine.data(), machine.size() - 1);
  std::string identity = machine.data();
  for (const Device device : devices) identity += ' ' + device.str() + ' ' + nccl_identity(device);
  return identity;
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
  for (const Device device : layout.devices) own += pack_text(nccl_identity(device));
  const std::vector<std::string> shares = processes::exchange(own);
  std::set<std::string_view> gpus;
  for (int other = 0; other < processes::count(); ++other) {
    if (other == process) layout.first_rank = layout.size;
    for (std::string_view rest = shares[other]; !rest.empty(); ++layout.size) gpus.insert(take_text(rest));
  }
  layout.uses_nccl = std::ssize(gpus) == layout.size && !gpus.contains("");
  return layout;
}

}  // namespace ramet::distributed
