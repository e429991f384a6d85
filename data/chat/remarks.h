#pragma once

// What a user should know of the lines of a file, and the warnings that say it.

#include <ramet/data/chat/chat_text.h>
#include <ramet/data/chat/line_forms.h>

#include <filesystem>
#include <map>
#include <set>

namespace ramet::data {

enum class Remark : uint8_t {
  LostTurns,
  Cut,
  LeftOut,
  UnknownRole,
  TextNotShown,
  AnswerNotWhole,
  CallsNotShown,
  ToolsNotShown,
  NoEndToken,
  QuotesSpecialToken,
  SystemNotUsed,
  LabelledBad,
  SkipsTemplate,
};
using Remarks = std::set<Remark>;

/// On what the template did with `chat`. Templates pass over what they do not know in silence.
void remark_on_text(const Conversation& chat, const ChatText& written, Remarks& remarks);
/// The same for a part of the last scored turn. Templates drop the thoughts of earlier ones by design.
void remark_on_answer(const Conversation& chat, const ChatText& written, Remarks& remarks);
/// On the keys of a line that have no effect on its `example`.
void remark_on_keys(const jinja::Value& line, const Example& example, Remarks& remarks);

/// The numbers of the lines that each remark is about.
using RemarkedLines = std::map<Remark, std::vector<size_t>>;

std::string warning_of_samples(const std::filesystem::path& file, const RemarkedLines::value_type& remarked,
                               int64_t context);
std::string warning_of_prompts(const std::filesystem::path& file, const RemarkedLines::value_type& remarked);

}  // namespace ramet::data
