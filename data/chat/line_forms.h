#pragma once

// The forms that a line of a JSON Lines file can have.

#include <ramet/data/chat/conversation.h>

namespace ramet::data {

/// What a line says, whatever its form. It has one answer, or two that are the chosen and the rejected.
struct Example {
  /// One for each answer, with the prompt's messages first. A line of plain strings has none.
  std::vector<Conversation> chats = {};
  /// How many of those messages the prompt has.
  size_t prompt_messages = 0;

  // Plain strings, which no template touches.
  std::string prompt = {};
  std::vector<std::string> completions = {};
  /// Whether it is a text with no prompt, and so no answer that could be right or wrong.
  bool is_text = false;
  /// Whether the line states its prompt apart, so that `as_chat` would make a chat of it.
  bool could_be_chat = false;

  bool is_pair() const { return chats.size() + completions.size() == 2; }
};

inline constexpr const char* kAnyForm = "auto";

struct FormOptions {
  std::string prompt_key = "prompt";
  std::string completion_key = "completion";
  /// One of `line_form_names`, or else the first that fits each line.
  std::string form = kAnyForm;
  /// When false, as for a prediction, a line need have no answer. What it has of one does not count.
  bool needs_answer = true;
  /// Makes a user's turn of a prompt that is a string, and the assistant's of its answer.
  bool as_chat = false;
};

std::vector<std::string> line_form_names();
Example read_example(const jinja::Value& line, const FormOptions& options);

}  // namespace ramet::data
