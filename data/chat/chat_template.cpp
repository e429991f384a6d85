#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/data/chat/chat_template.h>
#include <ramet/data/chat/labels.h>
#include <ramet/data/chat/scored_turns.h>
#include <ramet/data/jinja/printing.h>
#include <ramet/data/jinja/template.h>

#include <ctime>
#include <variant>

namespace ramet::data {
namespace {

using jinja::Value;

constexpr const char* kDefault = "default";
constexpr const char* kForTools = "tool_use";

/// A copy in which every string has the label of `source`.
Value labelled(const Value& value, Source source) {
  if (value.is_string()) return jinja::Text(value.string(), {.source = source.label()});
  if (value.is_list()) {
    jinja::List elements;
    for (const Value& element : value.elements()) elements.push_back(labelled(element, source));
    return Value::list(std::move(elements));
  }
  if (!value.is_dict()) return value;
  jinja::Members members;
  for (const auto& [key, member] : value.members())
    members.emplace_back(labelled(key, source), labelled(member, source));
  return Value::dict(std::move(members));
}

Value labelled(const Message& message, size_t number) {
  using enum Source::Part;
  jinja::Members members;
  for (const auto& [key, member] : message.fields.members()) {
    const std::string_view name = key.string();
    // Some templates build a special token around the role.
    const bool is_trusted = name == "role" && message.has_known_role();
    const bool is_content = name == "content" || std::ranges::count(kThoughtKeys, name) > 0;
    const Source source{number, is_content ? Content : name == "tool_calls" ? Calls : Other};
    members.emplace_back(labelled(key, {number}), is_trusted ? member : labelled(member, source));
  }
  return Value::dict(std::move(members), static_cast<uint16_t>(number));
}

Value raise_exception(const jinja::Arguments& arguments) {
  constexpr size_t kLongestMessage = 1000;
  const jinja::Text message = to_text(arguments.bind({{"message"}})[0]);
  fail<InputError>("it rejects the conversation: {}",
                   io::to_valid_utf8(message.view().substr(0, kLongestMessage)));
}

Value format_date(std::chrono::sys_days date, const jinja::Arguments& arguments) {
  const std::time_t time = std::chrono::sys_seconds(date).time_since_epoch().count();
  std::tm fields{};
  gmtime_r(&time, &fields);
  const Value format = arguments.bind({{"format"}})[0];
  jinja::Text text;
  // Each directive goes alone, since Python has some of its own, and since others depend on the machine.
  const jinja::Parts all = jinja::characters(format.string());
  for (size_t i = 0; i < all.size(); ++i) {
    if (all[i] != "%" || i + 1 == all.size()) {
      text.append(format.text(), all[i]);
      continue;
    }
    std::string directive = fmt::format("%{}", all[++i]);
    if (directive == "%-" && i + 1 < all.size()) directive += all[++i];
    const char letter = directive.back();
    if (std::string_view("aAbBcCdDeFgGhHIjklmMnprRStTuUVwWxXyY%fzZ").find(letter) == std::string_view::npos)
      fail<InputError>("the directive {:?} of strftime_now is not supported", directive);
    std::array<char, 64> buffer{};
    if (letter != 'z' && letter != 'Z')
      std::strftime(buffer.data(), buffer.size(), directive.c_str(), &fields);
    text.append(letter == 'f' ? "000000" : buffer.data());
  }
  return text;
}

/// Shows how a template asks for an answer, and how it ends one.
Conversation trial_conversation() { return {{Message::of("user", "Hello"), Message::of("assistant", "Hi")}}; }

/// Only a tool's result can be other than a string.
bool has_json_result(const Message& message) { return !message.content().is_string(); }

Conversation with_results_as_text(Conversation conversation) {
  for (Message& message : conversation.messages) {
    if (!has_json_result(message)) continue;
    jinja::Members members = message.fields.members();
    set_member(members, "content", to_json(message.content()));
    message.fields = Value::dict(std::move(members));
  }
  return conversation;
}

/// Whether `text`, which a template wrote for results as text, has them, and has not quoted them once more.
bool shows_results(const jinja::Text& text, const Conversation& conversation) {
  for (size_t at = 0; at < text.size(); ++at) {
    const auto [number, part] = Source::of(text.origins()[at]);
    if (number == 0 || part != Source::Part::Content || !has_json_result(conversation.messages[number - 1]))
      continue;
    const Value result = to_json(conversation.messages[number - 1].content());
    const auto is_quoted = [&](bool as_ascii) {
      return text.view().substr(at - 1).starts_with(to_json(result, {.ensure_ascii = as_ascii}).view());
    };
    return at == 0 || !(is_quoted(false) || is_quoted(true));
  }
  return false;
}

}  // namespace

struct ChatTemplate::State {
  Settings settings;
  /// Each is parsed, or else is the message of its fault.
  std::map<std::string, std::variant<jinja::Template, std::string>> templates = {};
  std::optional<int64_t> end_of_turn = {};
  std::optional<SpecialTokens> specials = {};
  std::vector<std::string> markers = {};

  const std::string& name_for(bool has_tools) const {
    auto found = templates.find(has_tools && templates.contains(kForTools) ? kForTools : kDefault);
    if (found != templates.end()) return found->first;
    std::vector<std::string> names;
    names.reserve(templates.size());
    for (const auto& entry : templates) names.push_back(entry.first);
    fail<InputError>("the chat templates are {}, and none is named {:?}; data.chat_template can name a file",
                     names, kDefault);
  }

  const jinja::Template& parsed(const std::string& name) const {
    if (const auto* fault = std::get_if<std::string>(&templates.at(name))) throw InputError(*fault);
    return std::get<jinja::Template>(templates.at(name));
  }
};

ChatTemplate::ChatTemplate(Settings settings, const Tokenizer& tokenizer)
    : state_(std::make_shared<State>(State{std::move(settings)})) {
  for (const auto& [name, source] : sources()) {
    try {
      state_->templates.emplace(
          name, jinja::Template(source, name == kDefault ? "the chat template"
                                                         : fmt::format("the chat template {:?}", name)));
    } catch (const InputError& error) {
      state_->templates.emplace(name, error.what());
    }
  }
  find_end_of_turn(tokenizer);
  find_markers(tokenizer);
  std::vector<int64_t>& ends = state_->settings.end_tokens;
  if (const std::optional<int64_t> own = end_of_turn()) {
    std::erase(ends, *own);
    ends.insert(ends.begin(), *own);
  }
  std::vector<int64_t> special = ends;
  const TokenizerParts& parts = TokenizerParts::of(tokenizer);
  for (const int32_t id : parts.added_ids) {
    const auto is_named = [&](const auto& entry) { return entry.second == parts.spellings[id]; };
    if (std::ranges::any_of(state_->settings.special_tokens, is_named)) special.push_back(id);
  }
  state_->specials.emplace(tokenizer, special);
}

void ChatTemplate::find_end_of_turn(const Tokenizer& tokenizer) {
  jinja::Text text;
  try {
    text = render(trial_conversation(), /*add_generation_prompt=*/false);
  } catch (const InputError&) {
    return;  // It may need more of a conversation. The end tokens of the settings still hold.
  }
  size_t end = text.size();
  while (end > 0 && Source::of(text.origins()[end - 1]).message != 2) --end;
  if (end == 0) return;
  // It is the first of the folder's end tokens or of the special ones that follows, or else an added one
  // right there.
  const TokenizerParts& parts = TokenizerParts::of(tokenizer);
  const TokenIds after = parts.encode(io::trim_start(text.view().substr(end)), Follows::Text);
  const auto special = std::ranges::find_if(after, [&](int32_t id) {
    return parts.special_ids.contains(id) ||
           (parts.added_ids.contains(id) && std::ranges::count(end_tokens(), id) > 0);
  });
  if (special != after.end()) {
    state_->end_of_turn = *special;
  } else if (!after.empty() && parts.added_ids.contains(after.front())) {
    state_->end_of_turn = after.front();
  }
}

// They are the added tokens of a prompt, and all that follows the question, such as "[/INST]".
void ChatTemplate::find_markers(const Tokenizer& tokenizer) {
  jinja::Text text;
  try {
    text = render(trial_conversation().until(1), /*add_generation_prompt=*/true);
  } catch (const InputError&) {
    return;  // The first chat reports it, if it is a fault.
  }
  const auto add = [&](std::string_view marker) {
    if (!io::trim(marker).empty()) state_->markers.emplace_back(io::trim(marker));
  };
  size_t end = text.size();
  while (end > 0 && text.origins()[end - 1].source == 0) --end;
  add(text.view().substr(end));
  const TokenizerParts& parts = TokenizerParts::of(tokenizer);
  for (const int32_t id : parts.encode(text.view())) {
    if (parts.added_ids.contains(id)) add(parts.spellings[id]);
  }
}

bool ChatTemplate::has_markers(std::string_view prompt) const {
  return std::ranges::any_of(state_->markers, [&](const std::string& marker) {
    return jinja::find(prompt, marker) != std::string_view::npos;
  });
}

bool ChatTemplate::prints_date() const {
  return std::ranges::any_of(
      sources(), [](const auto& entry) { return entry.second.find("strftime_now") != std::string::npos; });
}

const std::map<std::string, std::string>& ChatTemplate::sources() const { return state_->settings.sources; }
const std::string& ChatTemplate::source() const {
  return sources().at(state_->name_for(/*has_tools=*/false));
}
std::optional<int64_t> ChatTemplate::end_of_turn() const { return state_->end_of_turn; }
const std::vector<int64_t>& ChatTemplate::end_tokens() const { return state_->settings.end_tokens; }

void ChatTemplate::check() const {
  for (const auto& entry : sources()) state_->parsed(entry.first);
}

// Most templates want a result as text. Some apply `tojson` to it or read its members, and get the value.
jinja::Text ChatTemplate::render(const Conversation& conversation, bool add_generation_prompt) const {
  if (std::ranges::none_of(conversation.messages, has_json_result))
    return render_as_given(conversation, add_generation_prompt);
  const auto attempt = [&](const Conversation& form) -> std::optional<jinja::Text> {
    try {
      return render_as_given(form, add_generation_prompt);
    } catch (const InputError&) {
      return std::nullopt;
    }
  };
  const Conversation as_text = with_results_as_text(conversation);
  if (auto text = attempt(as_text); text && shows_results(*text, conversation)) return *std::move(text);
  if (auto text = attempt(conversation)) return *std::move(text);
  return render_as_given(as_text, add_generation_prompt);
}

jinja::Text ChatTemplate::render_as_given(const Conversation& conversation,
                                          bool add_generation_prompt) const {
  if (conversation.messages.empty()) fail<InputError>("there are no messages");
  if (conversation.messages.size() > kMostMessages)
    fail<InputError>("there are more than {} messages, which is the limit", fmt::group_digits(kMostMessages));
  jinja::List messages;
  for (const Message& message : conversation.messages)
    messages.push_back(labelled(message, messages.size() + 1));

  jinja::Variables variables{{"documents", nullptr},
                             {"raise_exception", Value::function(raise_exception)},
                             {"strftime_now", Value::function([this](const jinja::Arguments& given) {
                                return format_date(state_->settings.date, given);
                              })}};
  for (const auto& [name, token] : state_->settings.special_tokens)
    variables.emplace_back(name, std::string_view(token));
  for (const auto& [name, value] : conversation.variables)
    variables.emplace_back(name.string(), labelled(value, kOfVariables));
  variables.emplace_back("tools", labelled(conversation.tools, kOfTools));
  variables.emplace_back("add_generation_prompt", add_generation_prompt);
  variables.emplace_back("messages", Value::list(std::move(messages)));
  return state_->parsed(state_->name_for(!conversation.tools.is_none())).render(variables);
}

ChatText ChatTemplate::encode_prompt(const Conversation& conversation) const {
  ChatText prompt(render(conversation, /*add_generation_prompt=*/true), *state_->specials);
  if (prompt.ids().empty()) fail<InputError>("the chat template writes nothing for the conversation");
  return prompt;
}

std::vector<int64_t> ChatTemplate::prompt_ids(const Conversation& conversation) const {
  const ChatText prompt = encode_prompt(conversation);
  return {prompt.ids().begin(), prompt.ids().end()};
}

ChatText ChatTemplate::encode(const Conversation& conversation) const {
  return {render(conversation, /*add_generation_prompt=*/false), *state_->specials};
}

std::string ChatTemplate::header_after(const Conversation& prompt) const {
  const jinja::Text asking = render(prompt, /*add_generation_prompt=*/true);
  const jinja::Text plain = render(prompt, /*add_generation_prompt=*/false);
  const std::string_view text = asking.view();
  size_t start = std::ranges::mismatch(text, plain.view()).in1 - text.begin();
  // After the last message, a template may write the header in any case, or an end token in its place.
  if (start == text.size() || start < plain.size()) {
    while (start > 0 && owner_of(asking.origins()[start - 1]) == 0) --start;
  }
  return std::string(text.substr(start));
}

ScoredTurns ChatTemplate::scored_turns(const Conversation& conversation, const ChatText& encoded) const {
  const std::vector<Message>& messages = conversation.messages;
  const auto asks = std::ranges::adjacent_find(messages, [](const Message& a, const Message& b) {
    return !a.is_assistant() && !a.is_system() && b.is_assistant();
  });
  const std::string header =
      header_after(asks == messages.end() ? trial_conversation().until(1)
                                          : conversation.until(asks - messages.begin() + 1));
  return find_scored_turns(encoded, messages, header, end_tokens());
}

}  // namespace ramet::data
