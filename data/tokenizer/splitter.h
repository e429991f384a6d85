#pragma once

#include <functional>
#include <memory>
#include <string_view>

namespace ramet::data {

/// Cuts text into the matches of a regular expression and the stretches between them.
class Splitter {
 public:
  /// `pattern` is in the dialect of `tokenizer.json`; an empty one cuts nothing. With `add_prefix_space`, a
  /// text that does not start with a space gets one. A wrong pattern is an `InputError`.
  explicit Splitter(std::string_view pattern, bool add_prefix_space = false);

  /// `text` is valid UTF-8. No piece is empty, and each lasts only for the call.
  void split(std::string_view text, const std::function<void(std::string_view)>& take) const;

 private:
  std::shared_ptr<void> code_;
  bool add_prefix_space_;
};

}  // namespace ramet::data
