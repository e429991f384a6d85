#pragma once

#include <ramet/cli/command.h>
#include <ramet/core/processes.h>

namespace ramet::cli {

/// Runs a command that, under `mpirun` or `srun`, all processes carry out together. An error in one is then
/// the error of all, and only rank 0 prints it, or the result.
inline Result in_every_process(const std::function<Result()>& command) {
  Result result;
  processes::run([&] { result = command(); });
  return result;
}

}  // namespace ramet::cli
