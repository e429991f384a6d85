#pragma once

#include <ramet/data/chat/samples.h>
#include <ramet/train/preprocessing.h>

namespace ramet::train {

/// A key that `Preprocessing::values` has if the run's own data has chats.
inline constexpr const char* kHasChatsKey = "has_chats";

/// How a model reads JSON Lines. `section` is its config's `data`, of any type; `tokenizer` is that of
/// `preprocessing`.
data::LineOptions line_options(const Json& section, const Preprocessing& preprocessing,
                               const data::Tokenizer& tokenizer);

}  // namespace ramet::train
