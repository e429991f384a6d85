#pragma once

// What convolution and pooling share. Their kernels know batches of channels-last images only, so a sequence
// becomes an image of height 1, and a lone sample a batch of one.

#include <ramet/core/op.h>

#include <array>

namespace ramet {

inline constexpr MemoryFormat kChannelsLast = MemoryFormat::ChannelsLast;

/// The height and the width of a window option. A sequence's height is `neutral`.
inline std::array<int64_t, 2> spatial_option(const Op& op, std::string_view name, const Dims& values,
                                             size_t rank, int64_t neutral) {
  op.check(values.size() == 1 || values.size() == rank, "{} must hold 1 or {} numbers, but is {}", name, rank,
           values);
  for (const int64_t value : values) {
    op.check(value >= neutral && value <= std::numeric_limits<int32_t>::max(),
             "{} must be at least {} and fit 32 bits, but is {}", name, neutral, values);
  }
  return {rank == 1 ? neutral : values[0], values.back()};
}

/// Runs `on_images` on `x`, which has `rank` spatial dimensions and may lack the batch.
template <class OnImages>
Tensor apply_to_images(const Op& op, const Tensor& x, int64_t rank, const OnImages& on_images) {
  op.check_floating(x);
  op.check(x.dim() == rank + 1 || x.dim() == rank + 2, "the input must be {}, but has sizes {}",
           rank == 1 ? "[N, C, L]" : "[N, C, H, W]", x.sizes());
  const bool lone_sample = x.dim() == rank + 1;
  Tensor tensor = lone_sample ? x.unsqueeze(0) : x;
  tensor = rank == 1 ? on_images(tensor.unsqueeze(2)).squeeze(2) : on_images(tensor);
  return op.done(lone_sample ? tensor.squeeze(0) : tensor);
}

}  // namespace ramet
