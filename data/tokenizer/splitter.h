#pragma once

#include <ramet/data/tokenizer/pattern.h>

namespace ramet::data {

/// Cuts text at the matches of a pattern, as the pre-tokenizer "Split" of `tokenizers` does.
struct Splitter {
  /// What becomes of a match.
  enum class Behavior : uint8_t { Isolated, Removed, Contiguous, MergedWithPrevious, MergedWithNext };

  Pattern pattern;
  Behavior behavior = Behavior::Isolated;
  /// Whether the stretches between the matches count as the matches.
  bool invert = false;

  /// `text` is valid UTF-8. No piece is empty.
  void split(std::string_view text, const std::function<void(std::string_view)>& take) const;
};

}  // namespace ramet::data
