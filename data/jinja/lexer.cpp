#include <ramet/core/check.h>
#include <ramet/data/jinja/lexer.h>
#include <ramet/io/text/characters.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <charconv>

namespace ramet::data::jinja {
namespace {

constexpr size_t kNotFound = std::string_view::npos;
/// Each comes before those that it starts with.
constexpr std::string_view kOperators[] = {"**", "//", "==", "!=", "<=", ">=", "+", "-", "*",
                                           "/",  "%",  "~",  "<",  ">",  "=",  ".", ",", ":",
                                           "|",  "(",  ")",  "[",  "]",  "{",  "}"};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_name(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/// With "\n" for every line end, and without the last one.
std::string with_plain_line_ends(std::string_view source) {
  std::string text;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i).starts_with("\r\n")) continue;
    text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : source_(source), rest_(source), line_(line) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      size_t at = rest_.find('{');
      while (at != kNotFound &&
             (at + 1 == rest_.size() || std::string_view("{%#").find(rest_[at + 1]) == kNotFound))
        at = rest_.find('{', at + 1);
      read_text(std::min(at, rest_.size()));
      if (rest_.empty()) break;
      const size_t raw_size = size_of_tag(rest_, "raw");
      if (raw_size > 0) {
        read_raw(raw_size);
      } else if (rest_.starts_with("{#")) {
        skip_comment();
      } else {
        read_tag();
      }
    }
    tokens_.push_back({Token::Kind::EndOfFile, line_});
    return std::move(tokens_);
  }

 private:
  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_spaces() { take(rest_.size() - strip(rest_, Side::Start).size()); }

  /// Reads up to a tag, which decides on the white space before it.
  void read_text(size_t size) {
    const int line = line_;
    const bool starts_line =
        rest_.size() == source_.size() || source_[source_.size() - rest_.size() - 1] == '\n';
    std::string_view text = take(size);
    const char sign = rest_.size() > 2 ? rest_[2] : ' ';
    if (sign == '-') {
      text = strip(text, Side::End);
    } else if (sign != '+' && !rest_.empty() && !rest_.starts_with("{{")) {
      const size_t last_line = text.rfind('\n') + 1;
      if ((last_line > 0 || starts_line) && strip(text.substr(last_line), Side::Start).empty())
        text = text.substr(0, last_line);
    }
    if (!text.empty()) tokens_.push_back({Token::Kind::Text, line, {}, text});
  }

  /// `sign` is the character before the two that have closed a tag.
  void trim_after(char sign, bool is_output = false) {
    if (sign == '-') skip_spaces();
    if (sign != '-' && sign != '+' && !is_output && rest_.starts_with('\n')) take(1);
  }

  static size_t size_of_sign(std::string_view text) {
    return text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  }

  /// Of the tag that `text` starts with, if that holds only `name`; else 0.
  static size_t size_of_tag(std::string_view text, std::string_view name) {
    if (!text.starts_with("{%")) return 0;
    std::string_view inner = strip(text.substr(2 + size_of_sign(text.substr(2))), Side::Start);
    if (!inner.starts_with(name)) return 0;
    inner = strip(inner.substr(name.size()), Side::Start);
    inner.remove_prefix(size_of_sign(inner));
    return inner.starts_with("%}") ? text.size() - inner.size() + 2 : 0;
  }

  void read_raw(size_t size) {
    if (take(size)[size - 3] == '-') skip_spaces();
    for (size_t at = rest_.find("{%"); at != kNotFound; at = rest_.find("{%", at + 1)) {
      const size_t end = size_of_tag(rest_.substr(at), "endraw");
      if (end == 0) continue;
      read_text(at);
      return trim_after(take(end)[end - 3]);
    }
    fail<InputError>("{{% raw %}} is never closed");
  }

  void skip_comment() {
    take(2 + size_of_sign(rest_.substr(2)));
    const size_t end = rest_.find("#}");
    if (end == kNotFound) fail<InputError>("a comment is never closed");
    const std::string_view comment = take(end + 2);
    trim_after(end > 0 ? comment[end - 1] : ' ');
  }

  void read_tag() {
    const bool is_output = rest_.starts_with("{{");
    const std::string_view end = is_output ? "}}" : "%}";
    const int first_line = line_;
    tokens_.push_back(
        {is_output ? Token::Kind::BeginOutput : Token::Kind::BeginTag, line_, is_output ? "{{" : "{%"});
    take(2 + size_of_sign(rest_.substr(2)));
    int open_braces = 0;
    for (skip_spaces(); !rest_.empty(); skip_spaces()) {
      const size_t sign = is_output && rest_.starts_with('+') ? 0 : size_of_sign(rest_);
      if ((open_braces == 0 || !is_output) && rest_.substr(sign).starts_with(end)) {
        tokens_.push_back({Token::Kind::End, line_, std::string(end)});
        return trim_after(take(sign + 2).front(), is_output);
      }
      read_token();
      if (tokens_.back().spelling == "{") ++open_braces;
      if (tokens_.back().spelling == "}") --open_braces;
    }
    line_ = first_line;
    fail<InputError>("a tag is never closed with {}", end);
  }

  void read_token() {
    if (is_digit(rest_.front())) return read_number();
    if (rest_.front() == '"' || rest_.front() == '\'') return read_string();
    if (const size_t size = std::ranges::find_if_not(rest_, is_in_name) - rest_.begin(); size > 0)
      return tokens_.push_back({Token::Kind::Name, line_, std::string(take(size))});
    for (const std::string_view spelling : kOperators) {
      if (rest_.starts_with(spelling))
        return tokens_.push_back({Token::Kind::Operator, line_, std::string(take(spelling.size()))});
    }
    fail<InputError>("unexpected character {:?}", rest_.substr(0, io::first_character(rest_).size));
  }

  void read_number() {
    std::string digits;
    const auto take_digits_after = [&](std::string_view lead) {
      const auto follows = [&](std::string_view text) {
        return rest_.starts_with(text) && rest_.size() > text.size() && is_digit(rest_[text.size()]);
      };
      if (!follows(lead)) return false;
      digits += take(lead.size());
      while (follows("") || follows("_")) digits += take(follows("") ? 1 : 2).back();
      return true;
    };
    take_digits_after("");
    bool is_real = false;
    // In `pairs.0.1`, the numbers are indices.
    if (tokens_.back().spelling != ".") {
      is_real = take_digits_after(".");
      for (const char* lead : {"e", "E", "e+", "E+", "e-", "E-"}) is_real |= take_digits_after(lead);
    }
    const auto parsed = [&](auto number) {
      const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
      if (error != std::errc() || end != digits.data() + digits.size())
        fail<InputError>("the number {} is not supported", digits);
      return Value(number);
    };
    tokens_.push_back({Token::Kind::Constant, line_, {}, is_real ? parsed(0.0) : parsed(int64_t{0})});
  }

  void read_string() {
    const int line = line_;
    const char mark = take(1).front();
    std::string text;
    while (!rest_.starts_with(mark)) {
      if (rest_.size() < 2) {
        line_ = line;
        fail<InputError>("a string is never closed");
      }
      const std::string_view next = take(1);
      text += next == "\\" ? read_escape() : std::string(next);
    }
    take(1);
    tokens_.push_back({Token::Kind::Constant, line, {}, std::string_view(text)});
  }

  std::string read_escape() {
    constexpr std::string_view kLetters = "\\'\"abfnrtv";
    constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    const char letter = rest_.front();
    if (letter == 'N') fail<InputError>("the escape \\N is not supported");
    if (letter >= '0' && letter <= '7')
      return read_code(std::min({rest_.find_first_not_of("01234567"), rest_.size(), size_t{3}}), 8);
    const size_t known = kLetters.find(letter);
    const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (known == kNotFound && digits == 0 && letter != '\n') return "\\";
    take(1);
    if (digits > 0) return read_code(digits, 16);
    return letter == '\n' ? "" : std::string(1, kMeanings[known]);
  }

  std::string read_code(size_t size, int base) {
    const std::string digits(take(size));
    uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr;
    if (end != digits.data() + size || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000))
      fail<InputError>("an escape has {:?}, which is not the number of a character", digits);
    return io::to_utf8(code);
  }

  std::string_view source_;
  std::string_view rest_;
  int& line_;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source, int& line) {
  if (const size_t valid = io::valid_utf8_size(source); valid < source.size()) {
    line += static_cast<int>(std::ranges::count(source.substr(0, valid), '\n'));
    fail<InputError>("the text is not UTF-8");
  }
  const std::string text = with_plain_line_ends(source);
  return Lexer(text, line).run();
}

}  // namespace ramet::data::jinja
