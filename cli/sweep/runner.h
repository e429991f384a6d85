#pragma once

#include <ramet/core/device.h>
#include <ramet/train/sweep/ranking.h>

namespace ramet::cli {

/// Trains whatever the folder has no result for, with one run at a time on each entry of `devices`. Each run
/// is a `train` in a process of its own, so no failure of one can touch another. After a stop signal, it
/// returns once all have saved.
std::vector<train::sweep::Outcome> run_trials(const train::sweep::Plan& plan,
                                              const train::sweep::SweepFolder& folder,
                                              const std::vector<Device>& devices);

}  // namespace ramet::cli
