#include <ramet/core/check.h>
#include <ramet/data/chat/json_lines.h>
#include <ramet/data/chat/sample_encoder.h>
#include <ramet/data/jinja/printing.h>

#include <algorithm>
#include <atomic>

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

/// Whether the chat template is for a line, which does not get it.
bool skips_template(const Example& example, const LineOptions& options) {
  return example.could_be_chat && options.chat_template &&
         !options.chat_template->has_markers(example.prompt);
}

Prompt prompt_of(const jinja::Value& line, const LineOptions& options, bool as_chat, Remarks& remarks) {
  FormOptions forms = options.forms;
  forms.needs_answer = false;
  const Example example = read_example(line, forms);
  if (example.chats.empty() && !as_chat) {
    remark_on_keys(line, example, remarks);
    remarks.erase(Remark::LabelledBad);
    const TokenSequence plain = encode_plain(example.prompt, "", options);
    return {{plain.ids.begin(), plain.ids.begin() + plain.edges.front()}};
  }
  const Conversation prompt = example.chats.empty()
                                  ? conversation_of(line, {Message::of("user", example.prompt)})
                                  : example.chats.front().until(example.prompt_messages);
  const ChatText text = chat_template_of(options).encode_prompt(prompt);
  remark_on_text(prompt, text, remarks);
  return {{text.ids().begin(), text.ids().end()}, /*is_chat=*/true};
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
    EncodedSample sample = encode_sample(example, options);
    if (!sample.sequences.empty()) {
      remark_on_keys(object, example, sample.remarks);
      if (skips_template(example, options)) sample.remarks.insert(Remark::SkipsTemplate);
    }
    read[index] = {std::move(sample), key_of(example), example.is_pair(), !example.chats.empty(),
                   example.is_text};
  });

  LineSamples result{
      {.are_pairs = !read.empty() && read.front().is_pair, .vocab_size = options.tokenizer.vocab_size()}};
  RemarkedLines remarked;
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
    if (!line.sample.sequences.empty()) {
      result.keys.push_back(line.key);
      result.lines.push_back(static_cast<int64_t>(lines.number(index)));
    }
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
  for (const auto& each : remarked) {
    std::string warning = warning_of_samples(file, each, options.context);
    if (each.first == Remark::SkipsTemplate) {
      result.warning_among_chats = std::move(warning);
    } else {
      result.warnings.push_back(std::move(warning));
    }
  }
  return result;
}

bool suits_as_chat(const std::filesystem::path& file, const LineOptions& options) {
  const JsonLines lines(file, options.encoding);
  std::atomic<int64_t> lead = 0;
  lines.for_each([&](size_t /*index*/, const jinja::Value& object) {
    const Example example = read_example(object, options.forms);
    if (example.could_be_chat) lead += skips_template(example, options) ? 1 : -1;
  });
  return lead > 0;
}

Prompt read_prompt(std::string_view line, const LineOptions& options, bool as_chat) {
  Remarks unused;
  return prompt_of(parse_json_line(line), options, as_chat, unused);
}

std::vector<Prompt> read_prompts(const std::filesystem::path& file, const LineOptions& options, bool as_chat,
                                 const std::function<void(const std::string&)>& warn) {
  const JsonLines lines(file, options.encoding);
  std::vector<Prompt> prompts(lines.size());
  std::vector<Remarks> remarks(lines.size());
  lines.for_each([&](size_t index, const jinja::Value& object) {
    prompts[index] = prompt_of(object, options, as_chat, remarks[index]);
    prompts[index].line = lines.number(index);
  });
  RemarkedLines remarked;
  for (size_t index = 0; index < lines.size(); ++index) {
    for (const Remark remark : remarks[index]) remarked[remark].push_back(lines.number(index));
  }
  for (const auto& each : remarked) warn(warning_of_prompts(file, each));
  return prompts;
}

}  // namespace ramet::data
