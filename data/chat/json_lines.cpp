#include <ramet/core/check.h>
#include <ramet/data/chat/json_lines.h>
#include <ramet/data/workers.h>
#include <ramet/io/files/unpack.h>
#include <ramet/io/parquet/parquet.h>
#include <ramet/io/text/json_limits.h>
#include <ramet/io/text/text.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

namespace ramet::data {
namespace {

using jinja::Value;

/// Takes the events of nlohmann's parser.
class ValueBuilder {
 public:
  /// `hint` follows the message of a syntax error.
  static Value parse(std::string_view text, std::string_view hint) {
    ValueBuilder builder(hint);
    nlohmann::json::sax_parse(text, &builder);
    return builder.open_.front().front();
  }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) {
    return value <= INT64_MAX ? add(value) : number_float(static_cast<double>(value), std::to_string(value));
  }
  bool number_float(double value, const std::string& text) {
    return add(text.find_first_not_of("-0123456789") == std::string::npos ? Value::long_integer(value, text)
                                                                          : value);
  }
  bool string(std::string_view text) { return add(text); }
  bool key(std::string_view text) { return add(text); }
  static bool binary(const nlohmann::json::binary_t&) { return false; }

  bool start_array(size_t) {
    if (open_.size() > io::kDeepestJson)
      fail<InputError>("nested more than {} levels deep", io::kDeepestJson);
    open_.emplace_back();
    return true;
  }
  bool start_object(size_t size) { return start_array(size); }
  bool end_array() { return add(Value::list(close())); }
  bool end_object() {
    const jinja::List flat = close();
    jinja::Members members;
    std::unordered_map<std::string_view, size_t> places;
    for (size_t i = 0; i < flat.size(); i += 2) {
      const auto [place, is_new] = places.emplace(flat[i].string(), members.size());
      if (is_new) members.emplace_back(flat[i], Value());
      members[place->second].second = flat[i + 1];
    }
    return add(Value::dict(std::move(members)));
  }

  bool parse_error(size_t column, const std::string&, const nlohmann::json::exception& error) const {
    constexpr int kOverflow = 406;
    if (error.id == kOverflow) fail<InputError>("a number is too large");
    fail<InputError>("not valid JSON at column {}{}", column, hint_);
  }

 private:
  explicit ValueBuilder(std::string_view hint) : hint_(hint) {}

  bool add(Value value) {
    open_.back().push_back(std::move(value));
    return true;
  }

  jinja::List close() {
    jinja::List values = std::move(open_.back());
    open_.pop_back();
    return values;
  }

  std::string_view hint_;
  /// What each array or object that is still open has so far, keys and values in turn.
  std::vector<jinja::List> open_ = std::vector<jinja::List>(1);
};

/// Shift_JIS has a yen sign in the place of the backslash, which would turn JSON's escapes into plain text.
void check_backslashes(std::string_view text, const std::string& name, const std::string& encoding,
                       size_t first_number) {
  if (encoding.empty()) return;
  const std::string sign = io::meaning_in(encoding, "\\").value_or("");
  const size_t at = io::is_ascii(sign) ? std::string::npos : text.find(sign);
  if (at == std::string::npos) return;
  fail<InputError>(
      "{}:{}: {} reads the backslash of JSON's escapes as {}; the option \"encoding\" can name a variant "
      "that keeps it, as CP932 does for Shift_JIS",
      name, first_number + std::ranges::count(text.substr(0, at), '\n'), encoding, sign);
}

std::string read_text(const std::filesystem::path& path, const std::string& encoding) {
  const io::InputFile file = io::unpacked(io::InputFile(path));
  const std::string name = path.string();
  return io::is_parquet(file.bytes()) ? io::parquet_reader(name).json_lines(file.bytes(), name)
                                      : io::TextDecoder(file.bytes(), name, encoding).read_all();
}

}  // namespace

Value parse_json(std::string_view text) { return ValueBuilder::parse(text, ""); }

Value parse_json_line(std::string_view line) {
  constexpr const char* kForm = "; a JSON Lines file has one whole object on each line";
  if (io::trim_start(line).starts_with('['))
    fail<InputError>("found a JSON array{}, as `jq -c '.[]'` writes them", kForm);
  // Python's `json.dumps` writes NaN for a missing number.
  const bool has_nan = line.find("\": NaN") != std::string_view::npos;
  Value object = ValueBuilder::parse(line, has_nan ? "; JSON has no NaN, so write null in its place" : kForm);
  if (!object.is_dict()) fail<InputError>("found {}{}", object.description(), kForm);
  return object;
}

JsonLines::JsonLines(const std::filesystem::path& file, const std::string& encoding)
    : JsonLines(file.string(), read_text(file, encoding), encoding, 1) {}

JsonLines::JsonLines(std::string name, std::string text, const std::string& encoding, size_t first_number)
    : name_(std::move(name)), text_(std::move(text)) {
  check_backslashes(text_, name_, encoding, first_number);
  for (size_t start = 0, number = first_number; start < text_.size(); ++number) {
    const std::string_view line = std::string_view(text_).substr(start, text_.find('\n', start) - start);
    start += line.size() + 1;
    if (line.find_first_not_of(" \t") != std::string_view::npos) lines_.emplace_back(number, line);
  }
}

void JsonLines::in_parts(std::string_view bytes, const std::string& name, const std::string& encoding,
                         const std::function<void(const JsonLines&)>& take) {
  io::TextDecoder decoder(bytes, name, encoding);
  std::string text;
  size_t number = 1;
  for (size_t searched = 0; decoder.read(text); searched = text.size()) {
    if (text.find('\n', searched) == std::string::npos) continue;
    const JsonLines part(name, text.substr(0, text.rfind('\n') + 1), encoding, number);
    take(part);
    number += std::ranges::count(part.text_, '\n');
    text.erase(0, part.text_.size());
  }
  take(JsonLines(name, std::move(text), encoding, number));
}

void JsonLines::for_each(const std::function<void(size_t, const Value&)>& read) const {
  Workers().for_each(std::ssize(lines_), [&](int64_t index) {
    try {
      read(index, parse_json_line(lines_[index].second));
    } catch (const InputError& error) {
      fail<InputError>("{}:{}: {}", name_, number(index), error.what());
    }
  });
}

}  // namespace ramet::data
