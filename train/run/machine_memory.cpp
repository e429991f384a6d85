#include <fmt/format.h>
#include <ramet/core/compressed.h>
#include <ramet/core/memory.h>
#include <ramet/train/run/machine_memory.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <fstream>

namespace ramet::train {
namespace {

constexpr double kGiB = 1 << 30;

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

/// Reads a line such as "MemAvailable: 1024 kB" from a file under /proc.
double listed_bytes(const char* file, std::string_view key) {
  std::ifstream lines(file);
  double kilobytes = 0;
  for (std::string word; lines >> word;) {
    if (word == key) lines >> kilobytes;
  }
  return kilobytes * 1024;
}

/// The tightest limit of a container, or of the control group that a scheduler gave this job.
double group_limit() {
  double bytes = kUnlimited;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_version_2 = line.starts_with("0::");
    if (!is_version_2 && line.find(":memory:") == std::string::npos) continue;
    const std::filesystem::path root = is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (std::filesystem::path group = line.substr(line.find('/') + 1);; group = group.parent_path()) {
      std::ifstream file(root / group / (is_version_2 ? "memory.max" : "memory.limit_in_bytes"));
      if (double limit = 0; file >> limit) bytes = std::min(bytes, limit);
      if (!group.has_relative_path()) break;
    }
  }
  return bytes;
}

/// Memory, or a container's share of it, and swap. What is free at the moment must not decide on a refusal.
double machine_bytes() {
  struct sysinfo machine{};
  if (::sysinfo(&machine) != 0) return kUnlimited;
  return std::min(static_cast<double>(machine.totalram) * machine.mem_unit, group_limit()) +
         static_cast<double>(machine.totalswap) * machine.mem_unit;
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
    for (const Tensor& tensor : tensors) bytes += static_cast<double>(held_bytes(tensor));
  }
  require_room(model, bytes, "the weights alone take", "`ramet check` shows the size of each layer");
}

void require_room_for_steps(const Json& model, int64_t bytes_each, const std::vector<Device>& devices) {
  const auto replicas = static_cast<double>(std::ranges::count_if(devices, &Device::is_cpu));
  require_room(model, replicas * static_cast<double>(bytes_each), "a training step takes about",
               "`ramet check` shows the size of each layer, and whether train.accumulation_steps or another "
               "option makes it fit");
}

int64_t free_host_bytes(int64_t processes) {
  const auto used = [](const char* key) { return listed_bytes("/proc/self/status", key); };
  double room = std::min(listed_bytes("/proc/meminfo", "MemAvailable:"),
                         group_limit() - static_cast<double>(processes) * used("RssAnon:")) /
                static_cast<double>(processes);
  for (const auto& [resource, key] : {std::pair(RLIMIT_DATA, "VmData:"), std::pair(RLIMIT_AS, "VmSize:")}) {
    if (rlimit limit{}; ::getrlimit(resource, &limit) == 0)
      room = std::min(room, static_cast<double>(limit.rlim_cur) - used(key));
  }
  const MemoryStats host = memory_stats(kCPU);
  return static_cast<int64_t>(std::max(room, 0.0)) + host.reserved_bytes - host.allocated_bytes;
}

bool host_can_spare(int64_t bytes) { return 2 * bytes <= free_host_bytes(); }

}  // namespace ramet::train
