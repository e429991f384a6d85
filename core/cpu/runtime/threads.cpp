#include <pthread.h>
#include <ramet/core/check.h>
#include <ramet/core/cpu/runtime/thread_pool.h>
#include <ramet/core/threads.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <fstream>

namespace ramet {
namespace {

constexpr int kMaxThreads = 4096;

struct DeviceThreads {
  int requested = 0;  // 0 for the default.
  std::atomic<cpu::ThreadPool*> pool = nullptr;
};

// Pools live until the process ends, so that ops still work in the destructors of static objects.
constinit std::array<DeviceThreads, Device::kMaxIndex + 1> devices;
constinit std::mutex devices_mutex;
constinit std::atomic<bool> thread_independent = false;

/// A forked child has the pools' memory and none of their threads, so it could never join them. It leaves
/// them behind, and starts its own on first use.
void abandon_pools_after_fork() {
  for (DeviceThreads& device : devices) device.pool = nullptr;
  devices_mutex.unlock();
}

[[maybe_unused]] const int fork_handlers =
    pthread_atfork([] { devices_mutex.lock(); }, [] { devices_mutex.unlock(); }, abandon_pools_after_fork);

int threads_of(const DeviceThreads& device) {
  return device.requested > 0 ? device.requested : available_cores();
}

/// A container may see every core of its host and be allowed the time of only a few.
int cgroup_cores() {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return kMaxThreads;
  return static_cast<int>(std::clamp<int64_t>(quota / period, 1, kMaxThreads));
}

int affinity_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

DeviceThreads& entry_of(Device device) {
  RAMET_CHECK(device.is_cpu(), "only cpu devices have threads, and {} is not one", device);
  return devices[device.index()];
}

}  // namespace

int available_cores() {
  static const int cores = std::min(affinity_cores(), cgroup_cores());
  return cores;
}

int get_num_threads(Device device) {
  const std::scoped_lock lock(devices_mutex);
  return threads_of(entry_of(device));
}

void set_num_threads(int threads) {
  for (int index = 0; index <= Device::kMaxIndex; ++index) set_num_threads(Device(kCPU, index), threads);
}

void set_num_threads(Device device, int threads) {
  RAMET_CHECK(threads >= 1 && threads <= kMaxThreads, "set_num_threads: {} is not between 1 and {}", threads,
              kMaxThreads);
  const std::scoped_lock lock(devices_mutex);
  DeviceThreads& entry = entry_of(device);
  if (threads_of(entry) != threads) delete entry.pool.exchange(nullptr);
  entry.requested = threads;
}

void set_thread_independent(bool on) { thread_independent = on; }

bool is_thread_independent() { return thread_independent; }

cpu::ThreadPool& cpu::pool_of(Device device) {
  DeviceThreads& entry = entry_of(device);
  if (ThreadPool* pool = entry.pool.load(std::memory_order_acquire)) return *pool;
  const std::scoped_lock lock(devices_mutex);
  if (entry.pool == nullptr) entry.pool = new ThreadPool(threads_of(entry));
  return *entry.pool;
}

}  // namespace ramet
