#pragma once

// What the config's section `ema` means for a run.

#include <ramet/train/config/json.h>

#include <optional>

namespace ramet::train {

/// The share of the average that the update after `step`, counted from 0, keeps.
double ema_decay(const Json& ema, int64_t step);

/// Says so if the run is too short for the average to forget its first step.
std::optional<std::string> short_ema_warning(const Json& config, int64_t total_steps);

}  // namespace ramet::train
