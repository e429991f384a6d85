#pragma once

// From the lines of a JSON Lines file to training samples, or to prompts.

#include <ramet/data/chat/chat_template.h>
#include <ramet/data/chat/line_forms.h>
#include <ramet/data/chat/sequences.h>

#include <functional>

namespace ramet::data {

struct LineOptions {
  Tokenizer tokenizer;
  /// Without one, a line with messages is an `InputError`.
  std::optional<ChatTemplate> chat_template = {};
  FormOptions forms = {};
  /// The most positions of a sample.
  int64_t context = 1024;
  /// Follows each plain completion or text that does not end with it.
  std::optional<int64_t> end_token = {};
  /// A name for iconv, or empty.
  std::string encoding = {};
};

struct LineSamples : Sequences {
  /// The positions of the longest sequence.
  int64_t longest = 0;
  /// Of each sample in the file, from 1.
  std::vector<int64_t> lines = {};
  bool has_chats = false;
  bool has_completions = false;
  bool has_texts = false;
  /// About samples that were cut or left out, and about what the template did with them.
  std::vector<std::string> warnings = {};
  /// About plain prompts that get no template, which is a likely mistake only in a run that has chats too.
  std::optional<std::string> warning_among_chats = {};
};

LineSamples read_samples(const std::filesystem::path& file, const LineOptions& options);
/// Whether there is a template, and most of the plain prompts that `as_chat` would change lack its markers.
bool suits_as_chat(const std::filesystem::path& file, const LineOptions& options);

struct Prompt {
  /// They are never cut. There are none only for an empty string and a tokenizer that adds nothing.
  std::vector<int64_t> ids = {};
  /// Whether the chat template made them.
  bool is_chat = false;
  /// In the file, from 1.
  size_t line = 0;
};

/// What a line of any form asks, without the answer that it may have. `as_chat` makes a user's turn of a
/// plain string.
Prompt read_prompt(std::string_view line, const LineOptions& options, bool as_chat = false);
std::vector<Prompt> read_prompts(const std::filesystem::path& file, const LineOptions& options, bool as_chat,
                                 const std::function<void(const std::string&)>& warn);

}  // namespace ramet::data
