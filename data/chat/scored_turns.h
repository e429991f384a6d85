#pragma once

// Finds the assistant's turns in the text of a conversation. It goes by where each byte came from, so it does
// not matter whether the template writes earlier turns differently once later ones follow.

#include <ramet/data/chat/chat_text.h>
#include <ramet/data/chat/conversation.h>

namespace ramet::data {

struct ScoredTurns {
  /// Of bytes, in order.
  std::vector<Span> spans = {};
  /// Whether a special token ends each turn.
  bool have_ends = true;
};

/// `header` is what the template writes to ask for an answer.
ScoredTurns find_scored_turns(const ChatText& chat, const std::vector<Message>& messages,
                              std::string_view header, const std::vector<int64_t>& end_tokens);

}  // namespace ramet::data
