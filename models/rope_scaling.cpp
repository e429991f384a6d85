#include <ramet/core/ops.h>
#include <ramet/models/rope_scaling.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ramet::models {
namespace {

/// How often a rotation of one radian for each position turns in the original context.
double turns_per_radian(const RopeScaling& scaling) {
  return static_cast<double>(scaling.original_max_position_embeddings) / (2 * std::numbers::pi);
}

// Each gives, for each of the `plain` frequencies, the share of it that is not slowed.

Tensor kept_by_llama3(const Tensor& plain, const RopeScaling& scaling) {
  const Tensor turns = plain * turns_per_radian(scaling);
  return clamp((turns - scaling.low_freq_factor) / (scaling.high_freq_factor - scaling.low_freq_factor), 0,
               1);
}

/// YaRN blends by a frequency's index. The limits of the two ends are those of Transformers.
Tensor kept_by_yarn(const Tensor& plain, double theta, const RopeScaling& scaling) {
  const auto pairs = static_cast<double>(plain.size(0));
  const auto index_that_turns = [&](double turns) {
    return pairs * std::log(turns_per_radian(scaling) / turns) / std::log(theta);
  };
  const double first = std::max(std::floor(index_that_turns(scaling.beta_fast)), 0.0);
  const double last = std::min(std::ceil(index_that_turns(scaling.beta_slow)), 2 * pairs - 1);
  return 1 - clamp((arange(0, plain.size(0), plain.options()) - first) / (last == first ? 1 : last - first),
                   0, 1);
}

}  // namespace

Tensor scaled_frequencies(int64_t head_dim, double theta, const RopeScaling& scaling,
                          const TensorOptions& options) {
  Tensor plain = nn::rotary_frequencies(head_dim, theta, options);
  if (scaling.rope_type == RopeType::Default) return plain;
  Tensor slowed = plain / scaling.factor;
  if (scaling.rope_type == RopeType::Linear) return slowed;
  const Tensor kept = scaling.rope_type == RopeType::Llama3 ? kept_by_llama3(plain, scaling)
                                                            : kept_by_yarn(plain, theta, scaling);
  return (1 - kept) * slowed + kept * plain;
}

double attention_factor(const RopeScaling& scaling) {
  if (scaling.rope_type != RopeType::Yarn) return 1;
  return scaling.attention_factor.value_or(1 + std::log(std::max(scaling.factor, 1.0)) / 10);
}

}  // namespace ramet::models
