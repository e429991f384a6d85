#pragma once

// The processes that `mpirun` or `srun` started together. MPI is loaded only if there are several, and not
// if the environment has RAMET_MPI=off.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace ramet::processes {

/// Connects to the other processes, unless that has been done, and runs `body`. Every process calls it, and
/// it returns once all have finished. If `body` throws in one of them, it throws in all.
void run(const std::function<void()>& body);

/// From 0 to `count() - 1`. Until the first `run` or `run_replicas`, a process counts as alone.
int rank();
int count();

/// Every process's message, in the order of rank. Within `run_replicas`, use the `Communicator` instead.
std::vector<std::string> exchange(std::string_view message);

/// How long to wait for the other processes at one call before that is an error. It starts at 600.
void set_timeout(double seconds);

}  // namespace ramet::processes
