#pragma once

#include <ramet/data/chat/conversation.h>
#include <ramet/data/tokenizer.h>

#include <chrono>
#include <map>

namespace ramet::data {

class ChatText;
struct ScoredTurns;

/// Renders conversations as Transformers' `apply_chat_template` does. Copies are cheap, and threads may share
/// one.
class ChatTemplate {
 public:
  struct Settings {
    /// Jinja by name. "default" serves all, but "tool_use", if it is there, serves conversations with tools.
    std::map<std::string, std::string> sources = {};
    /// Variables such as "bos_token".
    std::map<std::string, std::string> special_tokens = {};
    /// The ids at which the model's folder says to stop.
    std::vector<int64_t> end_tokens = {};
    /// The day for `strftime_now`, whose time is always midnight.
    std::chrono::sys_days date = {};
  };

  /// A source that is at fault is an `InputError` only once it is used, since a run may have no chats.
  ChatTemplate(Settings settings, const Tokenizer& tokenizer);

  const std::map<std::string, std::string>& sources() const;
  /// The one for conversations without tools.
  const std::string& source() const;
  /// Throws if a source cannot be parsed.
  void check() const;
  bool prints_date() const;
  /// Whether a plain prompt has been put into the template's form already.
  bool has_markers(std::string_view prompt) const;

  /// The token that the template writes after an answer, such as Gemma's `<end_of_turn>`.
  std::optional<int64_t> end_of_turn() const;
  /// All at which an answer ends: that one, then those of the settings.
  const std::vector<int64_t>& end_tokens() const;

  /// With the generation prompt. Text from a message never becomes a special token.
  std::vector<int64_t> prompt_ids(const Conversation& conversation) const;

  // The steps to a prompt, or to a training sample.

  /// A tool's result that is no string is written as JSON.
  jinja::Text render(const Conversation& conversation, bool add_generation_prompt) const;
  /// Without the generation prompt. It is valid while this template is.
  ChatText encode(const Conversation& conversation) const;
  /// Likewise, but with it.
  ChatText encode_prompt(const Conversation& conversation) const;
  ScoredTurns scored_turns(const Conversation& conversation, const ChatText& encoded) const;

 private:
  struct State;

  jinja::Text render_as_given(const Conversation& conversation, bool add_generation_prompt) const;
  std::string header_after(const Conversation& prompt) const;
  void find_end_of_turn(const Tokenizer& tokenizer);
  void find_markers(const Tokenizer& tokenizer);

  std::shared_ptr<State> state_;
};

}  // namespace ramet::data
