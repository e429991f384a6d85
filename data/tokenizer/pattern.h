#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

namespace ramet::data {

/// A regular expression, matched by Oniguruma as in `tokenizers`. Threads may share one.
class Pattern {
 public:
  enum class Syntax : uint8_t {
    Oniguruma,
    Literal,
    /// For tokenizers of revision 1: `{1,3}+` is possessive, `&&` is plain, and no match is empty.
    Perl
  };

  /// A wrong pattern is an `InputError`.
  explicit Pattern(std::string_view source, Syntax syntax = Syntax::Oniguruma);
  /// Matches each single character of a class.
  explicit Pattern(bool (*is_in_class)(char32_t)) : is_in_class_(is_in_class) {}

  /// Calls `take` with the start and the end of each match in `text`, which is valid UTF-8. A match may be
  /// empty, but not right after another.
  void find_all(std::string_view text, const std::function<void(size_t, size_t)>& take) const;

 private:
  std::shared_ptr<void> compiled_;
  bool (*is_in_class_)(char32_t) = nullptr;
};

}  // namespace ramet::data
