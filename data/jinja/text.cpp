#include <ramet/core/error.h>
#include <ramet/data/jinja/budget.h>
#include <ramet/data/jinja/text.h>
#include <ramet/io/text/characters.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <cstring>

namespace ramet::data::jinja {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

std::string_view first_of(std::string_view text) { return text.substr(0, io::first_character(text).size); }

std::string_view last_of(std::string_view text) {
  size_t start = text.size() - 1;
  while (start > 0 && (text[start] & 0xC0) == 0x80) --start;
  return text.substr(start);
}

bool is_space(std::string_view character) { return io::is_space_or_separator(io::code_point(character)); }

Parts split_at_spaces(std::string_view text, int64_t most, Side from) {
  const bool forward = from == Side::Start;
  Parts parts;
  for (text = strip(text, from); !text.empty(); text = strip(text, from)) {
    const bool is_last = std::ssize(parts) == most;
    std::string_view rest = text;
    while (!rest.empty()) {
      spend();
      const std::string_view next = forward ? first_of(rest) : last_of(rest);
      if (!is_last && is_space(next)) break;
      forward ? rest.remove_prefix(next.size()) : rest.remove_suffix(next.size());
    }
    parts.push_back(forward ? text.substr(0, text.size() - rest.size()) : text.substr(rest.size()));
    text = rest;
  }
  return parts;
}

bool starts_word(Case wanted, char32_t previous) {
  if (wanted == Case::Title) return !io::is_cased(previous);
  return wanted == Case::Words &&
         (io::is_space_or_separator(previous) || std::u32string_view(U"-({[<").find(previous) != kNowhere);
}

}  // namespace

Text& Text::append(std::string_view bytes, Origin origin) {
  spend_on_bytes(bytes.size());
  check_text_size(size() + bytes.size());
  bytes_ += bytes;
  origins_.resize(size(), origin);
  return *this;
}

Text& Text::append(const Text& other, std::string_view part) {
  spend_on_bytes(part.size());
  check_text_size(size() + part.size());
  if (part.empty()) return *this;
  const auto first = other.origins_.begin() + (part.data() - other.bytes_.data());
  origins_.insert(origins_.end(), first, first + std::ssize(part));
  bytes_ += part;
  return *this;
}

Text Text::copy_of(std::string_view part) const { return std::move(Text().append(*this, part)); }

Parts characters(std::string_view text) {
  spend(text.size());
  Parts all;
  for (; !text.empty(); text.remove_prefix(all.back().size())) all.push_back(first_of(text));
  return all;
}

size_t find(std::string_view text, std::string_view wanted, size_t from) {
  if (from > text.size()) return kNowhere;
  if (wanted.empty()) return from;
  if (wanted.size() > text.size() - from) return kNowhere;
  const void* found = memmem(text.data() + from, text.size() - from, wanted.data(), wanted.size());
  const size_t at = found == nullptr ? kNowhere : static_cast<const char*>(found) - text.data();
  spend_on_bytes(std::min(at, text.size()) - from + wanted.size());
  return at;
}

std::string_view strip(std::string_view text, Side side, std::optional<std::string_view> set) {
  const auto goes = [&](std::string_view character) {
    spend();
    return set ? find(*set, character) != kNowhere : is_space(character);
  };
  while (side != Side::End && !text.empty() && goes(first_of(text)))
    text.remove_prefix(first_of(text).size());
  while (side != Side::Start && !text.empty() && goes(last_of(text)))
    text.remove_suffix(last_of(text).size());
  return text;
}

Parts split(std::string_view text, std::optional<std::string_view> separator, int64_t most) {
  if (!separator) return split_at_spaces(text, most, Side::Start);
  if (separator->empty()) throw InputError("the separator is empty");
  Parts parts;
  for (size_t at = 0; std::ssize(parts) != most && (at = find(text, *separator)) != kNowhere;) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + separator->size());
  }
  parts.push_back(text);
  return parts;
}

Parts split_from_end(std::string_view text, std::optional<std::string_view> separator, int64_t most) {
  Parts parts;
  if (separator) {
    spend_on_bytes(text.size() + separator->size());
    const std::string mirrored(text.rbegin(), text.rend());
    for (const std::string_view part :
         split(mirrored, std::string(separator->rbegin(), separator->rend()), most))
      parts.push_back(text.substr(text.size() - (part.data() - mirrored.data()) - part.size(), part.size()));
  } else {
    parts = split_at_spaces(text, most, Side::End);
  }
  std::ranges::reverse(parts);
  return parts;
}

Text replace(const Text& text, std::string_view old, const Text& replacement, int64_t most) {
  Text result;
  if (old.empty()) {
    for (const std::string_view character : characters(text.view())) {
      if (most != 0) result.append(replacement);
      if (most > 0) --most;
      result.append(text, character);
    }
    if (most != 0) result.append(replacement);
    return result;
  }
  const Parts parts = split(text.view(), old, most);
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) result.append(replacement);
    result.append(text, parts[i]);
  }
  return result;
}

Parts split_lines(std::string_view text, bool keep_ends) {
  constexpr std::u32string_view kEnds = U"\n\r\v\f\x1C\x1D\x1E\x85\u2028\u2029";
  spend_on_bytes(text.size());
  Parts lines;
  for (size_t at = 0; !text.empty();) {
    std::string_view end = at == text.size() ? "" : first_of(text.substr(at));
    if (!end.empty() && kEnds.find(io::code_point(end)) == kNowhere) {
      at += end.size();
      continue;
    }
    spend();
    if (text.substr(at).starts_with("\r\n")) end = "\r\n";
    lines.push_back(text.substr(0, at + (keep_ends ? end.size() : 0)));
    text.remove_prefix(at + end.size());
    at = 0;
  }
  return lines;
}

Text change_case(const Text& text, Case wanted) {
  const Parts all = characters(text.view());
  Text result;
  for (size_t i = 0; i < all.size(); ++i) {
    const char32_t code = io::code_point(all[i]);
    const char32_t previous = i == 0 ? U' ' : io::code_point(all[i - 1]);
    const bool is_capital =
        wanted == Case::Upper || (wanted == Case::Capitalized && i == 0) || starts_word(wanted, previous);
    const bool is_final_sigma = code == U'Σ' && io::is_cased(previous) &&
                                (i + 1 == all.size() || !io::is_cased(io::code_point(all[i + 1])));
    result.append(is_capital ? io::upper_case(code) : io::lower_case(is_final_sigma ? U'ς' : code),
                  text.origin_of(all[i]));
  }
  return result;
}

}  // namespace ramet::data::jinja
