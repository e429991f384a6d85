#include <fast_float/fast_float.h>
#include <ramet/io/text/number_text.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <array>

namespace ramet::io {

namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr auto kCurrencies = std::to_array<std::string_view>({"$", "€", "£", "¥", "₹"});
constexpr auto kMissing =
    std::to_array<std::string_view>({"", "?", "-", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN",
                                     "-NaN", "-nan", "-NAN", "-nan(ind)", "NULL", "null", "None", "\\N"});

/// A number beyond the range of a double comes out as an infinity or as 0.
std::optional<double> parse_plain(std::string_view text, char decimal) {
  double value = 0;
  const char* const end = text.data() + text.size();
  const auto result = fast_float::from_chars_advanced(
      std::data(text), end, value, fast_float::parse_options(fast_float::chars_format::general, decimal));
  return result.ptr == end && result.ec != std::errc::invalid_argument ? std::optional(value) : std::nullopt;
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text = trim_start(text.substr(prefix.size()));
  return true;
}

bool take_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text = trim_end(text.substr(0, text.size() - suffix.size()));
  return true;
}

/// Returns whether it was a minus.
bool take_sign(std::string_view& text) {
  return !take_prefix(text, "+") && (take_prefix(text, "-") || take_prefix(text, "\u2212"));
}

std::string_view take_unit(std::string_view& text) {
  if (take_suffix(text, "%")) return "%";
  for (const std::string_view currency : kCurrencies) {
    if (take_prefix(text, currency) || take_suffix(text, currency)) return currency;
  }
  const size_t space = text.rfind(' ');
  if (space == std::string_view::npos || text.find_first_of(kDigits, space) != std::string_view::npos)
    return "";
  const std::string_view word = text.substr(space + 1);
  text = trim_end(text.substr(0, space));
  return word;
}

/// Leaves the text as it is unless it starts with well-formed groups of digits.
std::string without_grouping(std::string_view text, char decimal) {
  size_t at = text.find_first_not_of(kDigits);
  const bool grouped = at >= 1 && at <= 3 && text[0] != '0' && text[at] != decimal &&
                       std::string_view(".,' ").find(text[at]) != std::string_view::npos;
  if (!grouped) return std::string(text);
  std::string digits(text.substr(0, at));
  for (const char mark = text[at]; at < text.size() && text[at] == mark; at += 4) {
    if (std::min(text.find_first_not_of(kDigits, at + 1), text.size()) != at + 4) return std::string(text);
    digits += text.substr(at + 1, 3);
  }
  return digits.append(text.substr(at));
}

}  // namespace

std::optional<NumberText> parse_number(std::string_view text, char decimal) {
  if (const std::optional<double> value = parse_plain(text, decimal)) return NumberText{*value};
  // This turns full-width digits and no-break spaces into the ordinary ones.
  const std::string normal = normalize(text, NormalForm::Nfkc);
  std::string_view rest = normal;
  if (rest.find_first_of(kDigits) == std::string_view::npos) return std::nullopt;

  const bool bracketed = rest.ends_with(')') && take_prefix(rest, "(") && take_suffix(rest, ")");
  bool negative = bracketed || take_suffix(rest, "-") || take_sign(rest);
  const std::string_view unit = take_unit(rest);
  negative = negative || take_sign(rest);
  const std::optional<double> value = parse_plain(without_grouping(rest, decimal), decimal);
  if (!value || rest.starts_with('-')) return std::nullopt;
  return NumberText{negative ? -*value : *value, std::string(unit)};
}

std::span<const std::string_view> missing_cells() { return kMissing; }

bool is_missing(std::string_view text) { return std::ranges::find(kMissing, text) != kMissing.end(); }

}  // namespace ramet::io
