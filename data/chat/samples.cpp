#include <ramet/core/check.h>
#include <ramet/data/chat/json_lines.h>
#include <ramet/data/chat/sample_encoder.h>
#include <ramet/data/jinja/printing.h>

#include <algorithm>

namespace ramet::data {
namespace {

/// The answer is among the model's inputs too, and many samples may have one prompt.
uint64_t key_of(const Example& example) {
  std::string text = example.prompt;
  for (const std::string& completion : example.completions) (text += '\0') += completion;
  for (const Conversation& chat : example.chats) {
    text += to_json(chat.tools, {.sort_keys = true}).view();
    for (const Message& message : chat.messages) text += to_json(message.fields, {.sort_keys = true}).view();
  }
  return sample_key(std::as_bytes(std::span(text)), {});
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
  }
  return {};
}

Prompt prompt_of(const jinja::Value& line, const LineOptions& options, bool as_chat) {
  FormOptions forms = options.forms;
  forms.needs_answer = false;
  const Example example = read_example(line, forms);
  if (example.chats.empty() && !as_chat) {
    const TokenSequence plain = encode_plain(example.prompt, "", options);
    return {{plain.ids.begin(), plain.ids.begin() + plain.edges.front()}};
  }
  const Conversation prompt = example.chats.empty()
                                  ? conversation_of(line, {Message::of("user", example.prompt)})
                                  : example.chats.front().until(example.prompt_messages);
  return {chat_template_of(options).prompt_ids(prompt), /*is_chat=*/true};
}

}  // namespace

LineSamples read_samples(const std::filesystem::path& file, const LineOptions& options) {
  struct Line {
    EncodedSample sample;
    uint64_t key;
    bool is_pair, is_chat, is_text;
  };
  const JsonLines lines(file, options.encoding);
  std::vector<Line> read(lines.size());
  lines.for_each([&](size_t index, const jinja::Value& object) {
    const Example example = read_example(object, options.forms);
    read[index] = {encode_sample(example, options), key_of(example),
                   example.chats.size() + example.completions.size() == 2, !example.chats.empty(),
                   example.is_text};
  });

  LineSamples result{
      {.are_pairs = !read.empty() && read.front().is_pair, .vocab_size = options.tokenizer.vocab_size()}};
  std::map<Remark, std::vector<size_t>> remarked;
  for (size_t index = 0; index < read.size(); ++index) {
    Line& line = read[index];
    if (line.is_pair != result.are_pairs) {
      fail<InputError>(R"({}:{}: this line has {}"chosen" and "rejected", unlike line {}; )"
                       "a file holds either pairs or single samples",
                       file.string(), lines.number(index), line.is_pair ? "" : "no ", lines.number(0));
    }
    for (const Remark remark : line.sample.remarks) remarked[remark].push_back(lines.number(index));
    (line.is_chat ? result.has_chats : result.has_completions) = true;
    result.has_texts |= line.is_text;
    if (!line.sample.sequences.empty()) result.keys.push_back(line.key);
    for (TokenSequence& sequence : line.sample.sequences) {
      result.longest = std::max(result.longest, sequence.positions());
      result.sequences.push_back(std::move(sequence));
    }
  }
  if (result.sequences.empty()) {
    fail<InputError>("{}{}: no sample has a completion within the context of {} tokens{}", file.string(),
                     read.empty() ? "" : fmt::format(":{}", lines.number(0)), options.context,
                     read.empty() ? "" : ", so nothing is left after cutting");
  }
  for (const auto& [remark, numbers] : remarked) {
    const auto [what, consequence] = words_for(remark, options.context);
    result.warnings.push_back(fmt::format("{}: samples {}: {}, the first on line {}{}", file.string(), what,
                                          numbers.size(), numbers.front(), consequence));
  }
  return result;
}

Prompt read_prompt(std::string_view line, const LineOptions& options, bool as_chat) {
  return prompt_of(parse_json_line(line), options, as_chat);
}

std::vector<Prompt> read_prompts(const std::filesystem::path& file, const LineOptions& options,
                                 bool as_chat) {
  const JsonLines lines(file, options.encoding);
  std::vector<Prompt> prompts(lines.size());
  lines.for_each([&](size_t index, const jinja::Value& object) {
    prompts[index] = prompt_of(object, options, as_chat);
    prompts[index].line = lines.number(index);
  });
  return prompts;
}

}  // namespace ramet::data
