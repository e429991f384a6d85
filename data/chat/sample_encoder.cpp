#include <ramet/core/check.h>
#include <ramet/data/chat/sample_encoder.h>
#include <ramet/data/chat/scored_turns.h>

namespace ramet::data {
namespace {

using Chats = std::vector<Conversation>;

/// Takes whole turns from conversations that are too long. The sides of a pair lose the same ones.
class Shortener {
 public:
  Shortener(const ChatTemplate& chat_template, int64_t context)
      : template_(chat_template), context_(context) {}

  bool fits(const ChatText& text) const { return std::ssize(text.ids()) - 1 <= context_; }

  /// If no choice of turns fits, it is the shortest that still has an answer.
  Chats shorten(Chats chats, size_t prompt_messages) const {
    if (chats.size() == 1) chats.front() = without_last_turns(chats.front());
    const std::vector<Message>& messages = chats.front().messages;
    const size_t answer = chats.size() == 1
                              ? std::ranges::find_if(messages, &Message::is_scored) - messages.begin()
                              : prompt_messages;
    const size_t lead = std::ranges::find_if_not(messages, &Message::is_system) - messages.begin();
    std::vector<size_t> starts{lead};
    for (size_t i = lead + 1; i < answer; ++i) {
      if (messages[i].role == "user") starts.push_back(i);
    }
    const auto starting_at = [&](size_t start) {
      Chats shorter = chats;
      for (Conversation& chat : shorter)
        chat.messages.erase(chat.messages.begin() + lead, chat.messages.begin() + start);
      return shorter;
    };
    return starting_at(*std::partition_point(starts.begin(), starts.end() - 1, [&](size_t start) {
      return !std::ranges::all_of(starting_at(start),
                                  [&](const Conversation& chat) { return fits(template_.encode(chat)); });
    }));
  }

 private:
  Conversation without_last_turns(const Conversation& chat) const {
    std::vector<size_t> ends;
    for (size_t i = 0; i < chat.messages.size(); ++i) {
      if (chat.messages[i].is_scored) ends.push_back(i + 1);
    }
    const auto too_long = std::partition_point(
        ends.begin() + 1, ends.end(), [&](size_t end) { return fits(template_.encode(chat.until(end))); });
    return chat.until(*(too_long - 1));
  }

  const ChatTemplate& template_;
  int64_t context_;
};

void require_answer(const Conversation& chat) {
  if (std::ranges::any_of(chat.messages, &Message::is_scored)) return;
  const bool has_any = std::ranges::any_of(chat.messages, &Message::is_assistant);
  fail<InputError>("there is no assistant turn to learn from{}",
                   has_any ? ": each is in the prompt, or has the weight 0" : "");
}

TokenSequence score(const Conversation& chat, const ChatText& text, const ChatTemplate& chat_template,
                    Remarks& remarks) {
  const ScoredTurns turns = chat_template.scored_turns(chat, text);
  if (turns.spans.empty()) fail<InputError>("the chat template writes nothing of the assistant's turns");
  if (!turns.have_ends) remarks.insert(Remark::NoEndToken);
  remark_on_text(chat, text, remarks);
  remark_on_answer(chat, text, remarks);

  TokenSequence sequence{text.ids()};
  std::vector<int64_t>& edges = sequence.edges;
  for (const Span bytes : turns.spans) {
    const Span ids = text.ids_of(bytes);
    const auto begin = static_cast<int64_t>(ids.begin);
    const auto end = static_cast<int64_t>(ids.end);
    if (!edges.empty() && begin <= edges.back()) {
      edges.back() = std::max(edges.back(), end);
    } else if (begin < end) {
      edges.insert(edges.end(), {begin, end});
    }
  }
  return sequence;
}

void encode_chats(const Example& example, const LineOptions& options, EncodedSample& sample) {
  std::ranges::for_each(example.chats, require_answer);
  const ChatTemplate& chat_template = chat_template_of(options);
  const Shortener shortener(chat_template, options.context);
  Chats chats = example.chats;
  std::vector<ChatText> texts;
  for (const Conversation& chat : chats) texts.push_back(chat_template.encode(chat));
  if (!std::ranges::all_of(texts, [&](const ChatText& text) { return shortener.fits(text); }))
    chats = shortener.shorten(chats, example.prompt_messages);
  for (size_t side = 0; side < chats.size(); ++side) {
    if (chats[side].messages.size() < example.chats[side].messages.size()) {
      sample.remarks.insert(Remark::LostTurns);
      texts[side] = chat_template.encode(chats[side]);
    }
    sample.sequences.push_back(score(chats[side], texts[side], chat_template, sample.remarks));
  }
}

}  // namespace

EncodedSample encode_sample(const Example& example, const LineOptions& options) {
  EncodedSample sample;
  if (!example.chats.empty()) encode_chats(example, options, sample);
  for (const std::string& completion : example.completions)
    sample.sequences.push_back(encode_plain(example.prompt, completion, options));
  for (TokenSequence& sequence : sample.sequences) {
    if (sequence.positions() > options.context) {
      sequence.ids.resize(options.context + 1);
      sample.remarks.insert(Remark::Cut);
    }
    if (!sequence.has_scored()) return {.remarks = {Remark::LeftOut}};
    sequence.ids.shrink_to_fit();
  }
  return sample;
}

TokenSequence encode_plain(std::string_view prompt, std::string_view completion, const LineOptions& options) {
  const TokenizerParts& parts = TokenizerParts::of(options.tokenizer);
  const TokenIds start = parts.encode(prompt);
  const TokenIds rest = parts.encode_after(start, completion);
  TokenIds ids = parts.missing_prefix(start.empty() ? rest : start);
  ids.insert(ids.end(), start.begin(), start.end());
  const int64_t prompt_size = std::ssize(ids);
  ids.insert(ids.end(), rest.begin(), rest.end());
  if (options.end_token && !parts.ends_with(rest, *options.end_token))
    ids.push_back(static_cast<int32_t>(*options.end_token));
  return {std::move(ids), {prompt_size}};
}

const ChatTemplate& chat_template_of(const LineOptions& options) {
  if (!options.chat_template) {
    fail<InputError>(
        "messages need a chat template, and the tokenizer has none; take an instruction-tuned model, or name "
        "a Jinja file as data.chat_template");
  }
  return *options.chat_template;
}

}  // namespace ramet::data
