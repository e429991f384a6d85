#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/message_text.h>
#include <ramet/data/chat/line_forms.h>

#include <algorithm>

namespace ramet::data {
namespace {

using jinja::Value;
using Messages = std::vector<Message>;
using Keys = std::initializer_list<std::string_view>;

/// A line's object, with the options that say how to read it.
struct Line {
  const Value& object;
  const FormOptions& options;

  /// The first of `keys` that the line has; empty for none.
  std::string_view first_of(Keys keys) const {
    const auto* found = std::ranges::find_if(
        keys, [&](std::string_view key) { return stated_member(object, key) != nullptr; });
    return found == keys.end() ? std::string_view() : *found;
  }
  /// The same for one that holds some text or some messages.
  std::string_view first_filled(Keys keys) const {
    const auto* found = std::ranges::find_if(keys, [&](std::string_view key) {
      return has(key) && (at(key).is_string() || at(key).is_list() || at(key).is_dict()) && at(key).is_true();
    });
    return found == keys.end() ? std::string_view() : *found;
  }
  std::string_view key_of_messages() const { return first_of({"messages", "conversations", "conversation"}); }
  bool has(std::string_view key) const { return stated_member(object, key) != nullptr; }
  bool has_string(std::string_view key) const { return has(key) && at(key).is_string(); }

  /// `option` is the one that can name another key.
  const Value& at(std::string_view key, std::string_view option = {}) const {
    if (const Value* found = object.find_name(key)) return *found;
    if (option.empty()) fail<InputError>("the key {:?} is missing; the line has {}", key, keys_text());
    fail<InputError>("the key {:?} is missing; {} can name another of {}", key, option, keys_text());
  }
  std::string_view string_at(std::string_view key) const { return string_member(key, at(key)); }

  /// A string stands for one message of `role`.
  Messages messages_at(std::string_view key, std::string_view role) const {
    const Value& stated = at(key);
    if (stated.is_string()) return {Message::of(role, stated.string())};
    if (!stated.is_list() && !stated.is_dict()) reject_member(key, "a string or a list of messages", stated);
    return read_messages(stated, key);
  }

  std::string keys_text() const {
    std::vector<std::string> keys;
    for (const auto& member : object.members()) keys.push_back(fmt::format("{:?}", member.first.string()));
    return fmt::format("[{}]", first_few(keys, ", "));
  }
};

/// Only the answers are scored.
Example answered(const Line& line, Messages prompt, const std::vector<Messages>& answers) {
  for (Message& message : prompt) message.is_scored = false;
  const Conversation start = conversation_of(line.object, std::move(prompt));
  Example example{.prompt_messages = start.messages.size()};
  for (const Messages& answer : answers) {
    Messages& all = example.chats.emplace_back(start).messages;
    all.insert(all.end(), answer.begin(), answer.end());
  }
  return example;
}

Example read_strings(const Line& line, std::string_view prompt, std::vector<std::string> answers) {
  if (!line.options.as_chat)
    return {.prompt = std::string(prompt), .completions = std::move(answers), .could_be_chat = true};
  std::vector<Messages> turns;
  turns.reserve(answers.size());
  for (const std::string& answer : answers) turns.push_back({Message::of("assistant", answer)});
  return answered(line, {Message::of("user", prompt)}, turns);
}

Example read_completion(const Line& line) {
  const FormOptions& options = line.options;
  const Value& prompt = line.at(options.prompt_key, "prompt_key");
  const bool has_answer = options.needs_answer || line.has(options.completion_key);
  const Value completion = has_answer ? line.at(options.completion_key, "completion_key") : "";
  if (prompt.is_string() && completion.is_string())
    return read_strings(line, prompt.string(), {std::string(completion.string())});
  Messages start = line.messages_at(options.prompt_key, "user");
  return answered(line, std::move(start),
                  {has_answer ? line.messages_at(options.completion_key, "assistant") : Messages()});
}

Example read_chat(const Line& line) {
  const std::string_view key = line.key_of_messages().empty() ? "messages" : line.key_of_messages();
  Conversation chat = conversation_of(line.object, read_messages(line.at(key), key));
  size_t prompt = chat.messages.size();
  while (prompt > 0 && chat.messages[prompt - 1].is_assistant()) --prompt;
  const std::string_view answer =
      line.first_filled({line.options.completion_key, "response", "output", "answer"});
  if (line.options.needs_answer && prompt == chat.messages.size() && !answer.empty())
    std::ranges::copy(line.messages_at(answer, "assistant"), std::back_inserter(chat.messages));
  return {.chats = {std::move(chat)}, .prompt_messages = prompt};
}

/// An instruction or a question, with the input that it is about.
std::string request_at(const Line& line, std::string_view key) {
  std::string request(line.string_at(key));
  if (const std::string_view input = line.first_of({"input", "context"});
      !input.empty() && input != key && !line.string_at(input).empty())
    request.append(request.empty() ? "" : "\n\n").append(line.string_at(input));
  return request;
}

/// The earlier exchanges, then the instruction with its input.
Messages instruction_of(const Line& line) {
  Messages messages;
  const Value history = line.has("history") ? line.at("history") : Value::list({});
  for (const Value& exchange : history.is_list() ? history.elements() : jinja::List{history}) {
    if (!exchange.is_list() || exchange.length() != 2) reject_member("history", "a list of pairs", exchange);
    messages.push_back(Message::of("user", string_member("history", exchange.elements()[0])));
    messages.push_back(Message::of("assistant", string_member("history", exchange.elements()[1])));
  }
  messages.push_back(Message::of("user", request_at(line, "instruction")));
  return messages;
}

Example read_instruction(const Line& line) {
  Messages prompt = instruction_of(line);
  if (!line.options.needs_answer) return answered(line, std::move(prompt), {Messages()});
  const std::string_view other = line.first_of({"output", "response", line.options.completion_key});
  return answered(line, std::move(prompt), {line.messages_at(other.empty() ? "output" : other, "assistant")});
}

Example read_plain_text(const Line& line) {
  const std::string text(line.string_at("text"));
  return line.options.needs_answer ? Example{.completions = {text}, .is_text = true}
                                   : Example{.prompt = text};
}

[[noreturn]] void reject_without_prompt(const Line& line) {
  fail<InputError>(R"("chosen" and "rejected" start differently, and the key {:?} is missing; )"
                   "prompt_key can name another of {}",
                   line.options.prompt_key, line.keys_text());
}

Example read_pair_without_prompt(const Line& line) {
  const std::string_view chosen = line.string_at("chosen");
  const std::string_view rejected = line.string_at("rejected");
  // The prompt ends before a space, or else before a character, so that no word is tokenised in halves.
  size_t size = std::ranges::mismatch(chosen, rejected).in1 - chosen.begin();
  if (const size_t space = chosen.substr(0, size).find_last_of(" \n"); space != std::string_view::npos)
    size = space;
  while (size > 0 && size < chosen.size() && (chosen[size] & 0xC0) == 0x80) --size;
  if (size == 0) reject_without_prompt(line);
  return {.prompt = std::string(chosen.substr(0, size)),
          .completions = {std::string(chosen.substr(size)), std::string(rejected.substr(size))}};
}

Example read_pair(const Line& line) {
  const std::string& prompt_key = line.options.prompt_key;
  std::string_view key = line.key_of_messages();
  if (line.has(prompt_key)) key = prompt_key;
  const bool has_instruction = key.empty() && line.has("instruction");
  if (key.empty() && !has_instruction) key = line.first_filled({"question", "input"});
  const auto request = [&] {
    return key == prompt_key ? std::string(line.string_at(key)) : request_at(line, key);
  };
  const bool has_request = !key.empty() && line.has_string(key);
  if (line.has_string("chosen") && line.has_string("rejected") && !has_instruction) {
    if (key.empty()) return read_pair_without_prompt(line);
    if (has_request) {
      return read_strings(line, request(),
                          {std::string(line.string_at("chosen")), std::string(line.string_at("rejected"))});
    }
  }

  Messages chosen = line.messages_at("chosen", "assistant");
  Messages rejected = line.messages_at("rejected", "assistant");
  if (chosen.empty() || rejected.empty())
    fail<InputError>("{:?} has no messages", chosen.empty() ? "chosen" : "rejected");
  Messages prompt;
  if (!chosen.front().is_assistant() || (key.empty() && !has_instruction)) {
    // Each side is the whole conversation, and a prompt beside them only repeats its start.
    const auto [end, other_end] =
        std::ranges::mismatch(chosen.begin(), chosen.end() - 1, rejected.begin(), rejected.end() - 1, {},
                              &Message::fields, &Message::fields);
    prompt.assign(chosen.begin(), end);
    chosen.erase(chosen.begin(), end);
    rejected.erase(rejected.begin(), other_end);
    if (prompt.empty() && key.empty()) reject_without_prompt(line);
    if (prompt.empty()) fail<InputError>(R"("chosen" and "rejected" answer different messages)");
  } else if (has_request) {
    prompt = {Message::of("user", request())};
  } else {
    prompt = has_instruction ? instruction_of(line) : line.messages_at(key, "user");
  }
  return answered(line, std::move(prompt), {chosen, rejected});
}

struct LineForm {
  std::string_view name;
  bool (*fits)(const Line& line);
  Example (*read)(const Line& line);
};

/// Published files often hold a sample in several forms at once. The first that fits counts.
constexpr LineForm kForms[] = {
    {"completion",
     [](const Line& line) {
       return line.has(line.options.prompt_key) && line.has(line.options.completion_key);
     },
     read_completion},
    {"preference", [](const Line& line) { return !line.first_of({"chosen", "rejected"}).empty(); },
     read_pair},
    {"messages", [](const Line& line) { return !line.key_of_messages().empty(); }, read_chat},
    {"instruction", [](const Line& line) { return line.has("instruction"); }, read_instruction},
    // Beside a prompt or a completion, a text is more likely a misnamed key than a whole sample.
    {"text",
     [](const Line& line) {
       return line.has("text") &&
              line.first_of({line.options.prompt_key, line.options.completion_key}).empty();
     },
     read_plain_text}};

}  // namespace

std::vector<std::string> line_form_names() {
  std::vector<std::string> names;
  for (const LineForm& form : kForms) names.emplace_back(form.name);
  return names;
}

Example read_example(const Value& line, const FormOptions& options) {
  const Line stated{line, options};
  for (const LineForm& form : kForms) {
    if (options.form == kAnyForm ? form.fits(stated) : form.name == options.form) return form.read(stated);
  }
  if (line.find_name(options.prompt_key) != nullptr || line.find_name(options.completion_key) != nullptr)
    return read_completion(stated);
  fail<InputError>(
      R"(the line has the keys {}; it needs "messages", "conversations", "instruction", "text", "chosen" and )"
      R"("rejected", or {:?} and {:?}, which prompt_key and completion_key can rename)",
      stated.keys_text(), options.prompt_key, options.completion_key);
}

}  // namespace ramet::data
