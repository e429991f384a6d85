#pragma once

#include <ramet/train/run/checkpoint.h>

namespace ramet::train {

/// Where `Checkpoint::data` has the `Task::fingerprint`.
inline constexpr const char* kTaskFingerprintKey = "task_fingerprint";

/// A run's config as checkpoints store it: without what belongs to one machine.
Json portable_config(Json config);

/// Refuses, with the differences, to go on from `saved` under a config or with data that make it another
/// run. Returns the other differences that change how training goes on, such as a new learning rate.
std::vector<std::string> check_same_run(const Checkpoint& saved, const Json& config, const Json& data);

/// Whether the data's options are those of `saved`, whatever the paths.
bool has_same_data_options(const Checkpoint& saved, const Json& config);

/// Refuses processes whose configs or data differ. Every process calls it.
void check_same_in_all_processes(const Json& config, const Json& data);

}  // namespace ramet::train
