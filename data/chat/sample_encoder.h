#pragma once

#include <ramet/data/chat/samples.h>

#include <set>

namespace ramet::data {

/// What a user should know of a sample.
enum class Remark : uint8_t {
  LostTurns,
  Cut,
  LeftOut,
  UnknownRole,
  TextNotShown,
  CallsNotShown,
  ToolsNotShown,
  NoEndToken,
  QuotesSpecialToken,
};

struct EncodedSample {
  /// One for each answer; none if the sample is left out.
  std::vector<TokenSequence> sequences = {};
  std::set<Remark> remarks = {};
};

/// Tokenises an example, and makes it fit the context.
EncodedSample encode_sample(const Example& example, const LineOptions& options);

/// The ids of a plain prompt, with those that the tokenizer puts before a text, then of its completion.
TokenSequence encode_plain(std::string_view prompt, std::string_view completion, const LineOptions& options);
/// Throws if there is none.
const ChatTemplate& chat_template_of(const LineOptions& options);

}  // namespace ramet::data
