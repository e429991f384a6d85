#pragma once

// The system grants more memory than it has, and kills whoever uses it. So a model is sized on `meta` first.

#include <ramet/nn/module.h>
#include <ramet/train/config/json.h>

namespace ramet::train {

/// Rejects `model`, the config's section, unless this machine has room for the tensors of `sized`.
void require_room_for_weights(const Json& model, const nn::Module& sized);

/// The same for a step of `bytes_each` on each of `devices` that is a CPU.
void require_room_for_steps(const Json& model, int64_t bytes_each, const std::vector<Device>& devices);

/// What this process can still take, within its limits, if `processes` like it share what is free.
int64_t free_host_bytes(int64_t processes = 1);

/// Whether this process can take `bytes` more, and leave as much again to the machine and within its limits.
bool host_can_spare(int64_t bytes);

}  // namespace ramet::train
