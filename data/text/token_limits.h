#pragma once

#include <ramet/core/check.h>
#include <ramet/data/dataset.h>

namespace ramet::data {

/// A model must cover the tokenizer, since a prompt may hold ids that the training data lacks.
inline void require_room_for_tokens(int64_t tokens, const Limits& limits) {
  const auto require = [&](std::optional<int64_t> count, std::string_view counted) {
    if (!count || *count >= tokens) return;
    fail<InputError>("the tokenizer has {} tokens, but the model has only {} {}", tokens, *count, counted);
  };
  require(limits.vocab_size, "embeddings");
  require(limits.classes, "outputs");
}

}  // namespace ramet::data
