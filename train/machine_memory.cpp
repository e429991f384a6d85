#include <fmt/format.h>
#include <ramet/train/machine_memory.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <fstream>

namespace ramet::train {
namespace {

constexpr double kGiB = 1 << 30;

/// Memory, or a container's share of it, and swap. What is free at the moment must not decide on a refusal.
double machine_bytes() {
  struct sysinfo machine{};
  if (::sysinfo(&machine) != 0) return std::numeric_limits<double>::infinity();
  double bytes = static_cast<double>(machine.totalram) * machine.mem_unit;
  for (const char* file : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (double share = 0; std::ifstream(file) >> share) bytes = std::min(bytes, share);
  }
  return bytes + static_cast<double>(machine.totalswap) * machine.mem_unit;
}

void require_room(const Json& model, double bytes, std::string_view what, std::string_view advice) {
  const double room = machine_bytes();
  if (bytes <= room) return;
  model.reject(fmt::format("too large for this machine, which has {:.1f} GiB of memory: {} {:.1f} GiB; {}",
                           room / kGiB, what, bytes / kGiB, advice));
}

}  // namespace

void require_room_for_weights(const Json& model, const nn::Module& sized) {
  double bytes = 0;
  for (const std::vector<Tensor>& tensors : {sized.parameters(), sized.buffers()}) {
    for (const Tensor& tensor : tensors) bytes += static_cast<double>(tensor.nbytes());
  }
  require_room(model, bytes, "the weights alone take", "`ramet check` shows the size of each layer");
}

void require_room_for_steps(const Json& model, int64_t bytes_each, const std::vector<Device>& devices) {
  const auto replicas = static_cast<double>(std::ranges::count_if(devices, &Device::is_cpu));
  require_room(model, replicas * static_cast<double>(bytes_each), "a training step takes about",
               "`ramet check` shows the size of each layer, and train.accumulation_steps lowers what a batch "
               "takes");
}

}  // namespace ramet::train
