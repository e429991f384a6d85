#pragma once

#include <ramet/data/chat/remarks.h>
#include <ramet/data/chat/samples.h>

namespace ramet::data {

struct EncodedSample {
  /// One for each answer; none if the sample is left out.
  std::vector<TokenSequence> sequences = {};
  Remarks remarks = {};
};

/// Tokenises an example, and makes it fit the context.
EncodedSample encode_sample(const Example& example, const LineOptions& options);

/// The ids of a plain prompt, with those that the tokenizer puts before a text, then of its completion.
TokenSequence encode_plain(std::string_view prompt, std::string_view completion, const LineOptions& options);
/// Throws if there is none.
const ChatTemplate& chat_template_of(const LineOptions& options);

}  // namespace ramet::data
