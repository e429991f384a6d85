#include <ramet/data/chat/labels.h>
#include <ramet/data/chat/scored_turns.h>

namespace ramet::data {
namespace {

using Origins = std::span<const jinja::Origin>;

/// Where the template has written for one message.
struct Traces {
  /// From the first byte of the message's own text to the last.
  Span own = {};
  /// A loop that only looks at the messages may leave white space behind, so the longest run counts.
  Span longest_run = {};
};

std::vector<Traces> trace(Origins origins, size_t messages) {
  std::vector<Traces> all(messages + 1);
  for (size_t at = 0, run = 0; at < origins.size(); ++at) {
    const size_t owner = owner_of(origins[at]);
    auto& [own, longest] = all[owner];
    if (owner != owner_of(origins[run])) run = at;
    if (at + 1 - run > longest.end - longest.begin) longest = {run, at + 1};
    if (Source::of(origins[at]).message == owner) own = {own.end == 0 ? at : own.begin, at + 1};
  }
  return all;
}

/// One turn of the assistant. Its search starts at `floor`, where the one before it ended.
class Turn {
 public:
  Turn(const ChatText& chat, size_t number, const Traces& traces, size_t floor)
      : chat_(chat),
        origins_(chat.text().origins()),
        number_(number),
        floor_(floor),
        whole_(traces.longest_run) {
    // In a turn with no text of its own, the header and the end token may be anywhere.
    own_ = {whole_.end, whole_.begin};
    if (traces.own.end == 0) return;
    whole_ = own_ = traces.own;
    while (whole_.begin > floor && belongs(whole_.begin - 1)) --whole_.begin;
    while (whole_.end < origins_.size() && belongs(whole_.end)) ++whole_.end;
  }

  void score(std::string_view header, const std::vector<int64_t>& end_tokens, ScoredTurns& result) const {
    const size_t start = std::max(after(header), floor_);
    const std::optional<size_t> ended = after_end_token(std::max(start, own_.end), end_tokens);
    result.have_ends &= ended.has_value();
    // A template's `generation` tags have the say on all between the header and the end token.
    size_t tagged_end = whole_.end;
    while (tagged_end > start && origins_[tagged_end - 1].is_generated == 0) --tagged_end;
    const bool is_tagged = tagged_end > start;
    const size_t end = is_tagged ? std::max(tagged_end, ended.value_or(0)) : ended.value_or(whole_.end);
    for (size_t at = start; at < end; ++at) {
      const bool is_of_other = origins_[at].source != 0 && Source::of(origins_[at]).message != number_;
      if (is_tagged ? at < tagged_end && origins_[at].is_generated == 0 : is_of_other) continue;
      if (result.spans.empty() || result.spans.back().end != at) result.spans.push_back({at, at});
      ++result.spans.back().end;
    }
  }

 private:
  bool belongs(size_t at) const {
    return owner_of(origins_[at]) == number_ ||
           (owner_of(origins_[at]) == 0 && origins_[at].is_generated != 0);
  }

  size_t after(std::string_view header) const {
    const std::string_view text = chat_.text().view();
    size_t gap = own_.begin;
    while (gap > floor_ && origins_[gap - 1].source == 0) --gap;
    if (header.empty()) return whole_.begin;
    const jinja::Parts sides = jinja::split_from_end(text.substr(gap, own_.begin - gap), header, 1);
    if (sides.size() == 2) return own_.begin - sides.back().size();
    // An earlier turn may lack the end of the header, such as the start of a thought.
    const std::string_view lead = text.substr(whole_.begin, own_.begin - whole_.begin);
    size_t at = whole_.begin + (std::ranges::mismatch(lead, header).in1 - lead.begin());
    while (at > whole_.begin && at < text.size() && (text[at] & 0xC0) == 0x80) --at;
    return at;
  }

  /// That is the first end token before the next message's text, or else the turn's last special token.
  std::optional<size_t> after_end_token(size_t from, const std::vector<int64_t>& end_tokens) const {
    size_t limit = from;
    while (limit < origins_.size() && origins_[limit].source == 0 && owner_of(origins_[limit]) <= number_ + 1)
      ++limit;
    std::optional<size_t> end;
    for (auto token = std::ranges::lower_bound(chat_.specials(), from, {}, &ChatText::Special::begin);
         token != chat_.specials().end() && token->end <= limit; ++token) {
      if (std::ranges::count(end_tokens, token->id) > 0) return token->end;
      if (token->end <= whole_.end) end = token->end;
    }
    return end;
  }

  const ChatText& chat_;
  Origins origins_;
  size_t number_;
  size_t floor_;
  Span whole_;
  Span own_;
};

}  // namespace

ScoredTurns find_scored_turns(const ChatText& chat, const std::vector<Message>& messages,
                              std::string_view header, const std::vector<int64_t>& end_tokens) {
  const std::vector<Traces> traces = trace(chat.text().origins(), messages.size());
  ScoredTurns result;
  for (size_t number = 1; number <= messages.size(); ++number) {
    if (!messages[number - 1].is_scored || traces[number].longest_run.end == 0) continue;
    const size_t floor = result.spans.empty() ? 0 : result.spans.back().end;
    Turn(chat, number, traces[number], floor).score(header, end_tokens, result);
  }
  return result;
}

}  // namespace ramet::data
