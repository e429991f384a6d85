#include <ramet/data/tokenizer/splitter.h>

namespace ramet::data {

namespace {

/// Whether a stretch stays in one piece with the stretch before it.
bool joins(Splitter::Behavior behavior, bool after_match, bool is_match) {
  switch (behavior) {
    case Splitter::Behavior::Contiguous: return is_match == after_match;
    case Splitter::Behavior::MergedWithPrevious: return is_match && !after_match;
    case Splitter::Behavior::MergedWithNext: return after_match && !is_match;
    default: return false;
  }
}

}  // namespace

void Splitter::split(std::string_view text, const std::function<void(std::string_view)>& take) const {
  size_t start = 0;  // Of the piece that is still open.
  size_t done = 0;
  bool after_match = false;
  const auto close = [&] {
    const bool is_removed = behavior == Behavior::Removed && after_match;
    if (done > start && !is_removed) take(text.substr(start, done - start));
    start = done;
  };
  const auto advance = [&](size_t end, bool is_match) {
    if (!joins(behavior, after_match, is_match)) close();
    done = end;
    after_match = is_match;
  };
  pattern.find_all(text, [&](size_t first, size_t end) {
    if (first > done) advance(first, invert);
    advance(end, !invert);
  });
  if (done < text.size()) advance(text.size(), invert);
  close();
}

}  // namespace ramet::data
