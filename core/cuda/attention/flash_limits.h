#pragma once

// What cuDNN's flash attention cannot do, or is known to get wrong. The versions are those that NVIDIA's
// cudnn-frontend avoids.

#include <ramet/core/kernels/attention.h>

#include <string>

namespace ramet::cuda {

enum class Pass : uint8_t { Forward, Backward };

/// Why this kind of GPU has no flash attention at all; empty if it has.
std::string flash_attention_obstacle(int architecture);
/// Why these inputs cannot have it; empty if they can.
std::string flash_attention_obstacle(int architecture, const kernels::AttentionInputs& inputs, Pass pass);
/// The largest size of a head in both passes.
int64_t largest_flash_head(int architecture);
/// Whether backward is right for this many keys only if it is told the lengths.
bool backward_needs_lengths(int64_t keys);

}  // namespace ramet::cuda
