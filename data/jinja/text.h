#pragma once

// Strings whose every byte remembers where it came from, with the operations of Python's strings.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ramet::data::jinja {

struct Origin {
  /// The caller's label for the data that the byte came from; 0 for the template's own text.
  uint16_t source = 0;
  /// The label of the dict that a loop was at when the byte was written; 0 for none.
  uint16_t turn : 15 = 0;
  /// Whether it was written within a `generation` tag.
  uint16_t is_generated : 1 = 0;
};

/// Valid UTF-8. Positions count bytes.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, Origin origin = {}) { append(bytes, origin); }

  std::string_view view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  std::span<const Origin> origins() const { return origins_; }
  std::span<Origin> origins() { return origins_; }

  Text& append(std::string_view bytes, Origin origin = {});
  Text& append(const Text& other) { return append(other, other.view()); }
  /// `part` lies within `other.view()`.
  Text& append(const Text& other, std::string_view part);
  /// Likewise.
  Text copy_of(std::string_view part) const;
  Origin origin_of(std::string_view part) const { return origins_[part.data() - bytes_.data()]; }

 private:
  std::string bytes_;
  std::vector<Origin> origins_;
};

using Parts = std::vector<std::string_view>;

Parts characters(std::string_view text);
/// As `std::string_view::find`, in linear time.
size_t find(std::string_view text, std::string_view wanted, size_t from = 0);

enum class Side : uint8_t { Start, End, Both };
/// Without the characters of `set`, or else without white space.
std::string_view strip(std::string_view text, Side side, std::optional<std::string_view> set = {});

// A negative `most` means all.

/// At `separator`, or else at runs of white space.
Parts split(std::string_view text, std::optional<std::string_view> separator, int64_t most = -1);
Parts split_from_end(std::string_view text, std::optional<std::string_view> separator, int64_t most);
Text replace(const Text& text, std::string_view old, const Text& replacement, int64_t most);

Parts split_lines(std::string_view text, bool keep_ends = false);

enum class Case : uint8_t {
  Lower,
  Upper,
  Capitalized,
  Title,  ///< A capital after each character that is no letter.
  Words,  ///< A capital after white space, a hyphen or an opening bracket.
};
Text change_case(const Text& text, Case wanted);

}  // namespace ramet::data::jinja
