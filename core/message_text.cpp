#include <fmt/ranges.h>
#include <ramet/core/message_text.h>

#include <cstdint>
#include <optional>

namespace ramet {
namespace {

struct Control {
  unsigned code;
  size_t bytes;
};

/// The character that the UTF-8 `text` starts with, if a terminal would obey it.
std::optional<Control> leading_control(std::string_view text) {
  const auto byte = [&](size_t i) -> unsigned { return i < text.size() ? static_cast<uint8_t>(text[i]) : 0; };
  if (byte(0) < 0x20 || byte(0) == 0x7F) return Control{byte(0), 1};
  if (byte(0) == 0xC2 && byte(1) >= 0x80 && byte(1) < 0xA0) return Control{byte(1), 2};
  if (byte(0) != 0xE2 || (byte(1) & 0xC0) != 0x80 || (byte(2) & 0xC0) != 0x80) return std::nullopt;
  const unsigned code = 0x2000 | (byte(1) & 0x3F) << 6 | (byte(2) & 0x3F);
  // Unicode's line and paragraph separators, and its embeddings, overrides and isolates of direction.
  const bool moves_text = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return moves_text ? std::optional(Control{code, 3}) : std::nullopt;
}

std::string escaped(std::string_view text, std::string_view kept) {
  std::string shown;
  while (!text.empty()) {
    const std::optional<Control> control = leading_control(text);
    if (control && kept.find(text[0]) == std::string_view::npos) {
      shown += fmt::format("\\u{:04x}", control->code);
    } else {
      shown += text[0];
    }
    text.remove_prefix(control ? control->bytes : 1);
  }
  return shown;
}

}  // namespace

std::string printable(std::string_view text) { return escaped(text, "\n\t"); }

std::string printable_name(std::string_view name) { return escaped(name, ""); }

std::string first_few(const std::vector<std::string>& items, std::string_view separator) {
  constexpr size_t kMostListedWhole = 8;
  constexpr size_t kFew = 5;
  if (items.size() <= kMostListedWhole) return fmt::to_string(fmt::join(items, separator));
  return fmt::format("{}{}and {} more, {} in all", fmt::join(items.begin(), items.begin() + kFew, separator),
                     separator, items.size() - kFew, items.size());
}

}  // namespace ramet
