#pragma once

// Keeps messages readable, whatever names they quote and however many problems they list.

#include <string>
#include <string_view>
#include <vector>

namespace ramet {

/// `text` with each character that a terminal would obey spelt as JSON spells it, such as `\u001b`. Those are
/// the control characters and the marks that reorder a line. Line feeds and tabs stay.
std::string printable(std::string_view text);
/// As `printable`, for a name that must stay within its line and its column.
std::string printable_name(std::string_view name);

/// Joins a short list whole. Of a long one it gives the first items and the count.
std::string first_few(const std::vector<std::string>& items, std::string_view separator);

}  // namespace ramet
