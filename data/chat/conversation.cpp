#include <ramet/core/check.h>
#include <ramet/data/chat/conversation.h>
#include <ramet/data/chat/json_lines.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>

namespace ramet::data {
namespace {

using jinja::List;
using jinja::Members;
using jinja::Value;

/// ShareGPT's role for a turn whose text is the JSON of one or more calls.
constexpr std::string_view kCallRole = "function_call";

/// The names that files have for each role.
constexpr std::pair<std::string_view, std::string_view> kRoles[] = {
    {"system", "system"},       {"developer", "developer"}, {"user", "user"},         {"human", "user"},
    {"assistant", "assistant"}, {"gpt", "assistant"},       {"chatgpt", "assistant"}, {"model", "assistant"},
    {"bot", "assistant"},       {"tool", "tool"},           {"observation", "tool"},  {"function", "tool"},
    {"ipython", "ipython"},     {kCallRole, kCallRole}};

/// Those that reading has taken, and that a template does not get as they are.
constexpr std::string_view kReadKeys[] = {"role",   "from",       "content",      "value",
                                          "weight", "tool_calls", "function_call"};

std::string_view role_named(std::string_view name) {
  const jinja::Text lower = change_case(jinja::Text(name), jinja::Case::Lower);
  const auto* found =
      std::ranges::find(kRoles, lower.view(), &std::pair<std::string_view, std::string_view>::first);
  return found == std::end(kRoles) ? name : found->second;
}

/// Tables cannot hold objects of any shape, so files often have them as strings.
Value unquoted(std::string_view key, const Value& value) {
  if (!value.is_string()) return value;
  if (io::trim(value.string()).empty()) return nullptr;
  try {
    return parse_json(value.string());
  } catch (const InputError& error) {
    fail<InputError>("the string in {:?}: {}", key, error.what());
  }
}

Value with_member(const Value& object, const char* key, const Value& value) {
  Members members = object.members();
  set_member(members, key, value);
  return Value::dict(std::move(members));
}

Value as_function(const Value& function) {
  return Value::dict({{"type", "function"}, {"function", function}});
}

/// Templates want {"function": {"name": ..., "arguments": {...}}}.
Value read_call(const Value& call) {
  if (!call.is_dict()) reject_member("tool_calls", "a list of objects", call);
  const Value* inner = stated_member(call, "function");
  Value function = inner != nullptr ? *inner : call;
  if (!function.is_dict() || stated_member(function, "name") == nullptr)
    fail<InputError>(R"(a tool call has no function with a "name")");
  const Value* stated = stated_member(function, "arguments");
  const Value arguments = stated != nullptr ? unquoted("arguments", *stated) : nullptr;
  function = with_member(function, "arguments", arguments.is_none() ? Value::dict({}) : arguments);
  if (inner != nullptr) return with_member(call, "function", function);
  const Value* id = stated_member(call, "id");
  return id != nullptr ? with_member(as_function(function), "id", *id) : as_function(function);
}

List read_calls(std::string_view key, const Value& stated) {
  const Value given = unquoted(key, stated);
  List calls = given.is_list() ? given.elements() : given.is_none() ? List() : List{given};
  std::ranges::transform(calls, calls.begin(), read_call);
  return calls;
}

bool is_text_part(const Value& part) {
  const Value* text = part.is_dict() ? stated_member(part, "text") : nullptr;
  return text != nullptr && text->is_string();
}

Value read_content(const Value& content, bool is_result) {
  if (content.is_string()) return content;
  // A tool's result may be any JSON.
  if (is_result &&
      !(content.is_list() && content.is_true() && std::ranges::all_of(content.elements(), is_text_part)))
    return content;
  if (!content.is_list()) reject_member("content", "a string or a list of text parts", content);
  jinja::Text text;
  for (const Value& part : content.elements()) {
    const Value* type = part.is_dict() ? stated_member(part, "type") : nullptr;
    if (!part.is_string() && !is_text_part(part)) {
      fail<InputError>("the content has a part {}, and only text is supported",
                       type != nullptr && type->is_string() ? fmt::format("of the type {:?}", type->string())
                                                            : R"(without a "text")");
    }
    text.append((part.is_string() ? part : *part.find_name("text")).text());
  }
  return text;
}

bool has_weight(const Value& message) {
  const Value* weight = stated_member(message, "weight");
  if (weight != nullptr && *weight != 0 && *weight != 1) fail<InputError>(R"("weight" must be 0 or 1)");
  return weight == nullptr || weight->is_true();
}

}  // namespace

Message Message::of(std::string_view role, std::string_view content) {
  if (const size_t valid = io::valid_utf8_size(content); valid < content.size())
    fail<InputError>("the message is not UTF-8 from byte {} on", valid);
  return {std::string(role), Value::dict({{"role", role}, {"content", content}}), role == "assistant"};
}

Message Message::read(const Value& stated) {
  if (!stated.is_dict())
    fail<InputError>(R"(expected an object with a "role" and a "content", found {})", stated.description());
  const bool is_sharegpt = stated_member(stated, "role") == nullptr;
  const char* role_key = is_sharegpt ? "from" : "role";
  const char* content_key = is_sharegpt && stated.find_name("content") == nullptr ? "value" : "content";
  if (stated_member(stated, role_key) == nullptr) fail<InputError>(R"(the key "role" is missing)");
  std::string_view role = role_named(string_member(role_key, *stated.find_name(role_key)));

  const Value* content = stated_member(stated, content_key);
  List calls;
  for (const char* key : {"tool_calls", "function_call"}) {
    if (const Value* given = stated_member(stated, key); given != nullptr && calls.empty())
      calls = read_calls(key, *given);
  }
  if (stated.find_name(content_key) == nullptr && calls.empty())
    fail<InputError>("the key {:?} is missing", content_key);
  if (role == kCallRole) {
    if (content != nullptr) calls = read_calls(content_key, *content);
    role = "assistant";
    content = nullptr;
  }

  Members fields{
      {"role", role},
      {"content", content == nullptr ? "" : read_content(*content, role == "tool" || role == "ipython")}};
  if (!calls.empty()) fields.emplace_back("tool_calls", Value::list(std::move(calls)));
  for (const auto& [key, value] : stated.members()) {
    if (!value.is_none() && std::ranges::count(kReadKeys, key.string()) == 0) fields.emplace_back(key, value);
  }
  return {std::string(role), Value::dict(std::move(fields)), role == "assistant" && has_weight(stated)};
}

bool Message::has_known_role() const {
  return std::ranges::any_of(kRoles, [&](const auto& names) { return names.second == role; });
}

Conversation Conversation::until(size_t end) const {
  return {{messages.begin(), messages.begin() + static_cast<ptrdiff_t>(end)}, tools, variables};
}

std::vector<Message> read_messages(const Value& stated, std::string_view key) {
  if (!stated.is_list() && !stated.is_dict()) reject_member(key, "a list of messages", stated);
  std::vector<Message> messages;
  for (const Value& message : stated.is_list() ? stated.elements() : List{stated}) {
    try {
      messages.push_back(Message::read(message));
    } catch (const InputError& error) {
      fail<InputError>("{}[{}]: {}", key, messages.size(), error.what());
    }
  }
  return messages;
}

Conversation conversation_of(const Value& line, std::vector<Message> messages) {
  Conversation conversation{std::move(messages)};
  const Value* system = stated_member(line, "system");
  if (system != nullptr && !string_member("system", *system).empty() &&
      (conversation.messages.empty() || !conversation.messages.front().is_system()))
    conversation.messages.insert(conversation.messages.begin(), Message::of("system", system->string()));

  const std::string_view key = stated_member(line, "tools") != nullptr ? "tools" : "functions";
  if (const Value* stated = stated_member(line, key);
      stated != nullptr && !unquoted(key, *stated).is_none()) {
    const Value given = unquoted(key, *stated);
    List tools = given.is_list() ? given.elements() : List{given};
    for (Value& tool : tools) {
      if (!tool.is_dict()) reject_member(key, "a list of objects", tool);
      if (key == "functions") tool = as_function(tool);
    }
    conversation.tools = Value::list(std::move(tools));
  }
  if (const Value* variables = stated_member(line, "chat_template_kwargs")) {
    if (!variables->is_dict()) reject_member("chat_template_kwargs", "an object", *variables);
    conversation.variables = variables->members();
    std::erase_if(conversation.variables, [](const auto& member) { return member.second.is_none(); });
  }
  return conversation;
}

const Value* stated_member(const Value& object, std::string_view key) {
  const Value* member = object.find_name(key);
  return member == nullptr || member->is_none() ? nullptr : member;
}

void reject_member(std::string_view key, std::string_view expectation, const Value& value) {
  const char* type = value.is_none()                     ? "null"
                     : value.kind() == Value::Kind::Bool ? "boolean"
                     : value.is_number()                 ? "number"
                     : value.is_string()                 ? "string"
                     : value.is_list()                   ? "array"
                                                         : "object";
  fail<InputError>("{:?} must be {}, found {}", key, expectation, type);
}

std::string_view string_member(std::string_view key, const Value& value) {
  if (!value.is_string()) reject_member(key, "a string", value);
  return value.string();
}

}  // namespace ramet::data
