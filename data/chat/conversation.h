#pragma once

#include <ramet/data/jinja/value.h>

namespace ramet::data {

struct Message {
  std::string role;
  /// The dict that a template gets: "role", "content", and others such as "tool_calls".
  jinja::Value fields;
  /// Whether a model is to learn it.
  bool is_scored = false;

  /// Text that is not UTF-8 is an `InputError`.
  static Message of(std::string_view role, std::string_view content);
  /// From an object in OpenAI's form or in ShareGPT's.
  static Message read(const jinja::Value& stated);

  /// A string, unless it is a tool's result, which may be any JSON.
  const jinja::Value& content() const { return *fields.find_name("content"); }
  bool is_assistant() const { return role == "assistant"; }
  bool is_system() const { return role == "system" || role == "developer"; }
  bool has_known_role() const;
};

struct Conversation {
  std::vector<Message> messages = {};
  /// A list of JSON schemas, or none.
  jinja::Value tools = nullptr;
  /// Further variables of the template, such as `enable_thinking`.
  jinja::Members variables = {};

  /// With only the messages before `end`.
  Conversation until(size_t end) const;
};

/// A list of messages, or a single one. Errors call it `key`.
std::vector<Message> read_messages(const jinja::Value& stated, std::string_view key);
/// What a line says beside its messages: `system`, `tools` and `chat_template_kwargs`.
Conversation conversation_of(const jinja::Value& line, std::vector<Message> messages);

/// A member of an object. Null if it is absent or null, as tables write the keys that only other rows have.
const jinja::Value* stated_member(const jinja::Value& object, std::string_view key);
/// Throws "<key> must be <expectation>, found <its type in JSON>".
[[noreturn]] void reject_member(std::string_view key, std::string_view expectation,
                                const jinja::Value& value);
std::string_view string_member(std::string_view key, const jinja::Value& value);

}  // namespace ramet::data
