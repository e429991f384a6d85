#pragma once

#include <ramet/train/model_builder.h>

#include <algorithm>

namespace ramet::train {

struct TokenSizes {
  int64_t vocab_size;
  int64_t positions;
};

/// Starts the building of a `model` of tokens: its `vocab_size` and its longest sequence, each as stated or
/// else as the data needs.
inline TokenSizes token_sizes(const Json& model, const std::string& context_option, ModelBuilder& builder) {
  builder.require_input(model, {"N", "T"});
  const int64_t context = builder.input().size(1);
  const int64_t known_ids = std::max(builder.data().vocab_size, builder.data().classes);
  const TokenSizes sizes{builder.size_or(model, "vocab_size", known_ids),
                         builder.size_or(model, context_option, context)};
  if (sizes.positions < context)
    model[context_option].reject_as_not("at least the data's context of " + std::to_string(context));
  builder.facts().vocab_size = sizes.vocab_size;
  return sizes;
}

}  // namespace ramet::train
