#pragma once

#include <ramet/core/device.h>

namespace ramet {

/// The cores that this process may use, after its affinity mask and its cgroup's quota.
int available_cores();

/// The threads, the caller's included, that kernels use on a `cpu:N` device. The default is
/// `available_cores()`.
int get_num_threads(Device device = kCPU);
/// Sets it for every `cpu:N`. Call it while no op is running.
void set_num_threads(int threads);
/// Sets it for one `cpu:N`. Call it while no op is running there.
void set_num_threads(Device device, int threads);

/// While this is on, no result on the CPU depends on the number of threads. It holds for the whole process,
/// and is off by default. Call it while no op is running.
void set_thread_independent(bool on);
bool is_thread_independent();

}  // namespace ramet
