// JSON to and from text. This is the only file that includes nlohmann/json.hpp, which is slow to compile.

#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/io/files/input_file.h>
#include <ramet/io/text/json_limits.h>
#include <ramet/io/text/text.h>
#include <ramet/train/config/json.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>
#include <unordered_set>

namespace ramet::train {
namespace {

constexpr io::JsonLimits kLimits{.bytes = size_t{32} << 20, .values = 1'000'000};
/// Finding a key takes a look at each.
constexpr size_t kMostKeys = 50'000;
/// Every value keeps its whole path.
constexpr size_t kLongestPath = 2000;
constexpr size_t kLineWidth = 110;

/// Writes spaces over trailing commas, so that positions stay as they are.
std::string blank_trailing_commas(std::string text) {
  size_t last = std::string::npos;
  bool last_follows_value = false;
  for (size_t i = 0; i < text.size(); i = io::end_of_json_token(text, i) + 1) {
    if (std::string_view(" \t\r\n/").find(text[i]) != std::string_view::npos) continue;
    const char previous = last == std::string::npos ? '[' : text[last];
    if ((text[i] == '}' || text[i] == ']') && previous == ',' && last_follows_value) text[last] = ' ';
    last_follows_value = previous != '[' && previous != '{';
    last = i;
  }
  return text;
}

/// The parser's message without its error number, its position and its quotation, which may span many lines.
std::string_view syntax_problem(std::string_view message) {
  if (message.find("empty input") != std::string_view::npos) return "there is nothing to read";
  const size_t dash = message.find(" - ");
  message.remove_prefix(dash != std::string_view::npos ? dash + 3 : message.find("] ") + 2);
  if (message.starts_with("invalid literal")) {
    return "expected text in double quotes, a number, true, false or null";
  }
  return message.substr(0, message.find("; last read"));
}

/// Builds a `Json` from the parser's events, noting the line and the path of each value.
class Builder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  Builder(std::string_view text, Origin origin)
      : text_(text), stream_(blank_trailing_commas(std::string(text))), origin_(std::move(origin)) {}

  Json parse() {
    nlohmann::json::sax_parse(stream_, this, nlohmann::json::input_format_t::json, /*strict=*/true,
                              /*ignore_comments=*/true);
    return std::move(root_);
  }

  bool null() override { return add({}); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override {
    return std::in_range<int64_t>(value) ? add(value) : add(static_cast<double>(value));
  }
  bool number_float(double value, const std::string&) override { return add(value); }
  bool string(std::string& value) override { return add(value); }
  bool binary(binary_t&) override { return false; }
  bool start_object(size_t) override { return add(Json::Object()); }
  bool start_array(size_t) override { return add(Json::Array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    key_ = name;
    const Json& object = *open_.back();
    if (object.origin().path.size() + name.size() > kLongestPath)
      object.reject(
          fmt::format("the path of a key has more than {} bytes, which is the limit", kLongestPath));
    if (!keys_.back().insert(name).second)
      here().reject(fmt::format("the key is repeated; line {} has it too", object[name].origin().line));
    if (keys_.back().size() > kMostKeys)
      object.reject(fmt::format("the object has more than {} keys, which is the limit", kMostKeys));
    return true;
  }

  bool parse_error(size_t position, const std::string&, const nlohmann::json::exception& error) override {
    const std::string_view before = text_.substr(0, std::max<size_t>(position, 1) - 1);
    const std::string_view line = before.substr(before.rfind('\n') + 1);
    const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
    fail<InputError>("{}: not valid JSON at line {}, column {}: {}", origin_.str(),
                     std::ranges::count(before, '\n') + 1, std::ranges::count_if(line, starts_character) + 1,
                     syntax_problem(error.what()));
  }

 private:
  /// The origin of the value that is being read.
  Origin here() {
    const auto read = static_cast<size_t>(stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in));
    for (; counted_ + 1 < read; ++counted_) line_ += text_[counted_] == '\n' ? 1 : 0;
    Origin origin = origin_;
    if (!open_.empty()) {
      const Json& parent = *open_.back();
      origin = parent.is_array() ? parent.origin().element(parent.elements().size())
                                 : parent.origin().member(key_);
    }
    origin.line = line_;
    return origin;
  }

  bool add(Json value) {
    value.relocate(here());
    Json* added = &root_;
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (open_.back()->is_array()) {
      added = &open_.back()->elements().emplace_back(std::move(value));
    } else {
      open_.back()->members().push_back({key_, std::move(value)});
      added = &open_.back()->members().back().value;
    }
    if (added->is_array() || added->is_object()) {
      open_.push_back(added);
      keys_.emplace_back();
    }
    return true;
  }

  bool close() {
    open_.pop_back();
    keys_.pop_back();
    return true;
  }

  std::string_view text_;
  std::istringstream stream_;
  Origin origin_;
  Json root_;
  std::vector<Json*> open_;
  std::vector<std::unordered_set<std::string>> keys_;  ///< Of each in `open_`.
  std::string key_;
  size_t counted_ = 0;
  int line_ = 1;
};

std::string quoted(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string real_text(double value) {
  if (!std::isfinite(value)) return "null";
  const std::string text = fmt::format("{}", value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

/// An array or object whose items `write` turns into text, given each item and its prefix.
template <class Write>
std::string container_text(const Json& value, const std::string& after_open, const std::string& between,
                           const std::string& before_close, const Write& write) {
  std::vector<std::string> items;
  if (value.is_array()) {
    for (const Json& element : value.elements()) items.push_back(write(element, ""));
  } else {
    for (const auto& [key, member] : value.members()) items.push_back(write(member, quoted(key) + ": "));
  }
  const std::string_view brackets = value.is_array() ? "[]" : "{}";
  return fmt::format("{}{}{}{}{}", brackets[0], after_open, fmt::join(items, between), before_close,
                     brackets[1]);
}

/// Breaks a container into lines only where it does not fit on one.
std::string indented_text(const Json& value, const std::string& prefix, size_t indent) {
  std::string line = prefix + value.dump();
  if (!value.is_array() && !value.is_object()) return line;
  if (indent > 0 && indent + line.size() < kLineWidth) return line;
  const std::string outer = "\n" + std::string(indent, ' ');
  const std::string inner = outer + "  ";
  return prefix + container_text(value, inner, "," + inner, outer, [&](const Json& item, const auto& key) {
           return indented_text(item, key, indent + 2);
         });
}

}  // namespace

Json Json::parse(std::string_view text, const Origin& origin) {
  if (const std::optional<std::string> problem = io::exceeded_limit(text, kLimits)) origin.reject(*problem);
  return Builder(text, origin).parse();
}

Json Json::load(const std::filesystem::path& file, int precedence) {
  const io::InputFile input(file);
  const Origin origin{.file = file.string(), .precedence = precedence};
  // What is too long is refused as it stands, since decoding would copy it.
  if (input.bytes().size() > kLimits.bytes) return parse(input.bytes(), origin);
  return parse(io::TextDecoder(input.bytes(), origin.file).read_all(), origin);
}

std::string Json::dump() const {
  switch (kind_) {
    case Kind::Null: return "null";
    case Kind::Bool: return boolean() ? "true" : "false";
    case Kind::Integer: return std::to_string(integer_);
    case Kind::Real: return real_text(real_);
    case Kind::String: return quoted(string_);
    default:
      return container_text(*this, "", ", ", "",
                            [](const Json& item, const std::string& key) { return key + item.dump(); });
  }
}

std::string Json::pretty() const { return indented_text(*this, "", 0) + "\n"; }

}  // namespace ramet::train
