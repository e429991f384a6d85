#include <fmt/format.h>
#include <ramet/data/chat/labels.h>
#include <ramet/data/chat/remarks.h>
#include <ramet/data/jinja/printing.h>

#include <algorithm>

namespace ramet::data {
namespace {

using enum Source::Part;
using jinja::Value;

constexpr size_t kNowhere = std::string_view::npos;

/// Whether the template has written a content in a way that leaves no label.
bool is_shown_unlabelled(const Message& message, const jinja::Text& text) {
  if (message.content().is_string()) {
    // A system turn may be only a switch, such as "/no_think", which the template writes in its own words.
    const std::string_view words = io::trim(message.content().string());
    return words.empty() || (message.is_system() && jinja::find(text.view(), words) != kNowhere);
  }
  // Only strings have labels, and a result may be a number.
  const jinja::Text json = to_json(message.content());
  size_t at = jinja::find(text.view(), json.view());
  while (at != kNowhere && text.origins()[at].source != 0)
    at = jinja::find(text.view(), json.view(), at + json.size());
  return at != kNowhere;
}

/// The size without white space and without tags such as `</think>`, which templates trim and write anew.
size_t size_of_words(std::string_view text) {
  constexpr size_t kLongestTag = 32;
  size_t size = 0;
  for (const std::string_view word : jinja::split(text, std::nullopt)) {
    for (size_t at = 0; at < word.size(); ++at) {
      const size_t tag = word[at] == '<' || word[at] == '['
                             ? word.substr(at, kLongestTag).find(word[at] == '<' ? '>' : ']')
                             : kNowhere;
      if (tag == kNowhere) {
        ++size;
      } else {
        at += tag;
      }
    }
  }
  return size;
}

/// What happened to some samples, and what follows from it.
std::pair<std::string, std::string_view> words_for(Remark remark, int64_t context) {
  const auto of_context = [&](std::string_view what) {
    return fmt::format("{} the context of {} tokens", what, context);
  };
  switch (remark) {
    case Remark::LostTurns: return {of_context("that lose whole turns to fit"), ""};
    case Remark::Cut:
      return {of_context("cut to"), "; scores, exact match included, cover only what is left of them"};
    case Remark::LeftOut: return {of_context("left out, with no completion within"), ""};
    case Remark::UnknownRole:
      return {"with a role other than system, user, assistant and tool", "; such turns are not scored"};
    case Remark::TextNotShown:
      return {"with a message that the chat template leaves out", "; the model does not see it"};
    case Remark::AnswerNotWhole:
      return {"whose last answer has text or thoughts that the chat template leaves out",
              "; to learn them, name a template that has them as data.chat_template"};
    case Remark::CallsNotShown:
      return {"with tool calls that the chat template leaves out",
              "; to learn them, name a template that has them as data.chat_template"};
    case Remark::ToolsNotShown:
      return {"with tools that the chat template leaves out", "; the model does not see them"};
    case Remark::NoEndToken:
      return {"with an answer that the chat template ends with no special token",
              "; the model will not learn to stop"};
    case Remark::QuotesSpecialToken:
      return {"with a message that spells a special token", "; it stays plain text"};
    case Remark::SystemNotUsed:
      return {R"(of plain strings, whose "system" or "tools" the model does not see)",
              "; set data.as_chat to make chats of them"};
    case Remark::LabelledBad:
      return {R"(with "label": false)",
              "; they are learnt like any other, so remove them if their answers are bad ones"};
    case Remark::SkipsTemplate:
      return {"of plain strings, which get no chat template",
              "; set data.as_chat to true to make chats of them, or to false to keep them so"};
  }
  return {};
}

}  // namespace

void remark_on_text(const Conversation& chat, const ChatText& written, Remarks& remarks) {
  std::vector<bool> is_shown((chat.messages.size() + 1) * Source::kParts);
  for (const jinja::Origin origin : written.text().origins()) is_shown[origin.source] = true;
  if (chat.tools.is_true() && !is_shown[kOfTools.label()]) remarks.insert(Remark::ToolsNotShown);
  for (size_t number = 1; const Message& message : chat.messages) {
    if (!is_shown[Source{number, Content}.label()] && !remarks.contains(Remark::TextNotShown) &&
        !is_shown_unlabelled(message, written.text()))
      remarks.insert(Remark::TextNotShown);
    if (message.fields.find_name("tool_calls") != nullptr && !is_shown[Source{number, Calls}.label()])
      remarks.insert(Remark::CallsNotShown);
    if (!message.has_known_role()) remarks.insert(Remark::UnknownRole);
    ++number;
  }
  if (written.quotes_special_token()) remarks.insert(Remark::QuotesSpecialToken);
}

void remark_on_answer(const Conversation& chat, const ChatText& written, Remarks& remarks) {
  size_t number = chat.messages.size();
  while (number > 0 && !chat.messages[number - 1].is_scored) --number;
  if (number == 0) return;
  const Message& answer = chat.messages[number - 1];
  // Some servers log the same thoughts under two keys.
  size_t thoughts = 0;
  for (const std::string_view key : kThoughtKeys) {
    if (const Value* stated = answer.fields.find_name(key); stated != nullptr && stated->is_string())
      thoughts = std::max(thoughts, size_of_words(stated->string()));
  }
  const jinja::Text& text = written.text();
  std::string shown;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text.origins()[at].source == Source{number, Content}.label()) {
      shown += text.view()[at];
    } else if (!shown.empty() && shown.back() != ' ') {
      shown += ' ';
    }
  }
  const size_t content = size_of_words(answer.content().string());
  const bool is_told_already = shown.empty() && content > 0;
  if (!is_told_already && size_of_words(shown) < content + thoughts) remarks.insert(Remark::AnswerNotWhole);
}

void remark_on_keys(const Value& line, const Example& example, Remarks& remarks) {
  const auto has = [&](const char* key) {
    const Value* stated = stated_member(line, key);
    return stated != nullptr && stated->is_true();
  };
  if (example.could_be_chat && (has("system") || has("tools"))) remarks.insert(Remark::SystemNotUsed);
  // That is how the files for KTO mark an answer to avoid.
  const Value* label = stated_member(line, "label");
  if (label != nullptr && label->kind() == Value::Kind::Bool && !label->is_true() && !example.is_pair())
    remarks.insert(Remark::LabelledBad);
}

std::string warning_of_samples(const std::filesystem::path& file, const RemarkedLines::value_type& remarked,
                               int64_t context) {
  const auto& [remark, lines] = remarked;
  const auto [what, consequence] = words_for(remark, context);
  return fmt::format("{}: samples {}: {}, the first on line {}{}", file.string(), what, lines.size(),
                     lines.front(), consequence);
}

std::string warning_of_prompts(const std::filesystem::path& file, const RemarkedLines::value_type& remarked) {
  const auto& [remark, lines] = remarked;
  return fmt::format("{}: prompts {}: {}, the first on line {}", file.string(), words_for(remark, 0).first,
                     lines.size(), lines.front());
}

}  // namespace ramet::data
