#pragma once

#include <ramet/core/guards.h>
#include <ramet/core/ops/attention.h>

namespace ramet {

/// Where the tokens of a right-padded batch [samples, width] lie once they follow each other without their
/// padding, as a batch of 1.
class PackedSamples {
 public:
  /// For a scope on this thread, makes `packed` the `current` one; it may be null. Dropout of a tensor [1,
  /// tokens, ...], and within attention that is `kept_apart`, then draws what it would for the padded batch.
  class [[nodiscard]] Guard : detail::ScopedValue<const PackedSamples*> {
   public:
    explicit Guard(const PackedSamples* packed);
  };

  /// Sample i has the first `lengths[i]` tokens of its row. At least one has any.
  PackedSamples(const std::vector<int64_t>& lengths, int64_t width, Device device);

  /// Null outside a `Guard`. A `checkpoint` restores it for its second call.
  static const PackedSamples* current();

  int64_t samples() const { return offsets_.numel() - 1; }
  int64_t width() const { return width_; }
  int64_t tokens() const { return places_.numel(); }
  /// int64 [tokens]: each token's place in the flattened padded batch.
  const Tensor& places() const { return places_; }
  /// int64 [tokens]: each token's position in its sample.
  const Tensor& positions() const { return positions_; }
  /// int64 [samples + 1]: where each sample starts, and where the last one ends.
  const Tensor& offsets() const { return offsets_; }

  /// `options`, with each sample as a segment that sees only itself.
  AttentionOptions kept_apart(AttentionOptions options) const;
  /// Only the tokens with these int64 `numbers`, for the layers after the last attention.
  PackedSamples selection(const Tensor& numbers) const;

 private:
  int64_t width_;
  int64_t longest_ = 0;  // 0 in a selection.
  Tensor places_;
  Tensor positions_;
  Tensor offsets_;
};

}  // namespace ramet
