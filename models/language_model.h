#pragma once

#include <ramet/nn/attention.h>

namespace ramet::models {

/// A model that scores the next token at each position of a sequence, and can go on from a cache.
class LanguageModel : public nn::Module {
 public:
  /// One for each attention layer. A new sequence starts with an empty vector.
  using Cache = std::vector<nn::KeyValueCache>;

  /// The logits [N, vocab_size] of the token after `ids` [N, T], which follow those in `cache` and join them.
  /// Call it under a `NoGradGuard`.
  virtual Tensor next_logits(const Tensor& ids, Cache& cache) const = 0;
  /// The longest sequence that it takes.
  virtual int64_t max_positions() const = 0;

  struct HeadInput {
    Tensor features;
    const nn::Linear* head;
  };
  /// If `forward(ids)` is `head(features)`: all of it but the head, which lets the trainer join the head with
  /// the loss and never hold all the logits.
  virtual std::optional<HeadInput> forward_to_head(const Tensor& /*ids*/) const { return {}; }
};

}  // namespace ramet::models
