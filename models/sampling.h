#pragma once

#include <ramet/core/random.h>
#include <ramet/core/tensor.h>

namespace ramet::models {

/// They apply in this order, as in Transformers.
struct SamplingOptions {
  /// Divides the logits; 0 always takes the likeliest token.
  double temperature = 1;
  /// Keeps this many of the likeliest tokens; 0 keeps all.
  int64_t top_k = 0;
  /// Keeps the fewest likeliest tokens whose probabilities add up to at least this.
  double top_p = 1;
  uint64_t seed = 0;
};

/// Draws tokens on the host, so a seed means the same on every device. Among equally likely tokens, the
/// filters keep the lower ids.
class Sampler {
 public:
  explicit Sampler(const SamplingOptions& options = {});

  /// `logits` is [vocab_size].
  int64_t draw(const Tensor& logits);

 private:
  SamplingOptions options_;
  Generator generator_;
};

}  // namespace ramet::models
