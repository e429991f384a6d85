#pragma once

#include <ramet/models/generation.h>

#include <functional>
#include <span>

namespace ramet::models {

/// Throws if a `Generation` could not start with these.
void check_generation(const std::vector<int64_t>& prompt, const GenerationOptions& options);

/// The positions to make room for in the cache of a text that has `length` tokens so far.
int64_t expected_length(int64_t length, const GenerationOptions& options, int64_t max_positions);

struct GenerationRequest {
  std::vector<int64_t> prompt;
  GenerationOptions options;
  /// Gets each token that is drawn, and returns whether to draw another.
  std::function<bool(int64_t token)> take;
};

/// Continues each prompt as a `Generation` would, up to the rounding of its logits. Up to `batch_size` of
/// them share each pass through the weights, without padding, and the next one starts as soon as one ends. A
/// model with a part of a user's takes them one by one.
void generate_in_batches(nn::Module& model, std::span<const GenerationRequest> requests, int64_t batch_size);

}  // namespace ramet::models
