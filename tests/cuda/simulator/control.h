#pragma once

// What tests can ask of the simulator. docs/contributing/simulator.md lists the environment variables that do
// the same for a whole process.

#include <cstdint>
#include <string_view>

namespace ramet::simulator {

/// How often a function of the runtime or of a library was called: "cudaMalloc", "cudaLaunchKernelEx".
int64_t calls(std::string_view function);
/// How often the host has waited for all of a stream or a device.
int64_t host_waits();

/// Makes one call of `function` fail: the next, or the one after `successes` more.
void fail_call(std::string_view function, int64_t successes = 0);

/// Lets `device` hand out only `bytes` more than it has now. Returns that figure as it was before.
int64_t set_free_memory(int device, int64_t bytes);

/// A fault stops its device for good, as on a real one. This revives all of them.
void clear_faults();

/// Whether touching device memory from the host, or from another device's kernel, ends the process. It takes
/// a processor with protection keys.
bool protects_memory();

}  // namespace ramet::simulator
