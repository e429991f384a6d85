#pragma once

#include <ramet/nn/attention.h>

namespace ramet::detail {
inline constexpr unsigned kOutdatedNextLogits = 1;
inline constexpr unsigned kOutdatedForwardToHead = 2;
}  // namespace ramet::detail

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

  // Each is false for a subclass that has a `forward` of its own and inherits the method, which was written
  // for another `forward`. `Generation` and the trainer then call the subclass's `forward`.
  bool can_use_next_logits() const { return !is_outdated(detail::kOutdatedNextLogits); }
  bool can_use_forward_to_head() const { return !is_outdated(detail::kOutdatedForwardToHead); }

 private:
  bool is_outdated(unsigned shortcut) const {
    const detail::ForwardTable* table = detail::ForwardTable::find(*this);
    return table != nullptr && (table->outdated_shortcuts() & shortcut) != 0;
  }
};

}  // namespace ramet::models

namespace ramet::detail {

/// Whether the class that declares `Method` has a `forward`, and `T` has another.
template <class T, class Method>
concept HasAnotherForwardThan =
    nn::UnaryModule<T> && nn::UnaryModule<typename MethodParts<Method>::Owner> &&
    !std::is_same_v<OverloadsOf<T>, OverloadsOf<typename MethodParts<Method>::Owner>>;

template <std::derived_from<models::LanguageModel> T>
inline constexpr unsigned kOutdatedShortcuts<T> =
    (requires { requires HasAnotherForwardThan<T, decltype(&T::next_logits)>; } ? kOutdatedNextLogits : 0) |
    (requires { requires HasAnotherForwardThan<T, decltype(&T::forward_to_head)>; } ? kOutdatedForwardToHead
                                                                                    : 0);

}  // namespace ramet::detail
