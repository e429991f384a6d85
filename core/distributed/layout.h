#pragma once

// Which replica runs where.

#include <ramet/core/device.h>

#include <string>
#include <vector>

namespace ramet::distributed {

struct GroupLayout {
  std::vector<Device> devices;  // This process's.
  int first_rank = 0;
  int size = 0;
  std::vector<int> local_sizes = {};  // How many replicas each process has.
  /// Whether every replica has a GPU to itself, and NCCL is there.
  bool uses_nccl = false;
  bool all_on_gpus = false;
};

/// The part of `devices` that falls to the `index`-th of `count` processes that name the same GPUs. Each
/// keeps every `cpu:N`. With fewer GPUs than processes, they take turns.
std::vector<Device> share_of(const std::vector<Device>& devices, int index, int count);

/// Every process calls it with its own list. It warns if GPUs have to do without NCCL.
GroupLayout agree_on_layout(const std::vector<Device>& devices);

}  // namespace ramet::distributed
