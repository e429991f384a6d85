#include <ramet/cli/report/log_lines.h>
#include <ramet/io/files/input_file.h>

#include <cmath>
#include <nlohmann/json.hpp>

namespace ramet::cli {
namespace {

/// Beyond this, the arithmetic of an axis could overflow.
constexpr double kLargestValue = 1e300;
constexpr double kLargestStep = 1e18;

/// Takes the outermost members from the parser's events.
class LineParser final : public nlohmann::json_sax<nlohmann::json> {
 public:
  /// Null unless `text` is an object with a step and a split.
  const LogLine* parse(std::string_view text) {
    depth_ = 0;
    key_.clear();
    line_.step = -1;
    line_.split.clear();
    line_.numbers.clear();
    const bool is_valid = nlohmann::json::sax_parse(text, this);
    return is_valid && line_.step >= 0 && !line_.split.empty() ? &line_ : nullptr;
  }

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(int64_t value) override { return add(static_cast<double>(value)); }
  bool number_unsigned(uint64_t value) override { return add(static_cast<double>(value)); }
  bool number_float(double value, const std::string&) override { return add(value); }
  bool string(std::string& value) override {
    if (depth_ == 1 && key_ == "split") line_.split = value;
    return true;
  }
  bool binary(binary_t&) override { return false; }
  bool start_object(size_t) override { return ++depth_ > 0; }
  bool start_array(size_t) override { return depth_++ > 0; }
  bool end_object() override { return depth_-- > 0; }
  bool end_array() override { return depth_-- > 0; }
  bool key(std::string& name) override {
    key_ = name;
    return true;
  }
  bool parse_error(size_t, const std::string&, const nlohmann::json::exception&) override { return false; }

 private:
  bool add(double value) {
    if (depth_ != 1) return true;
    if (key_ != "step") {
      line_.numbers.emplace_back(key_, std::clamp(value, -kLargestValue, kLargestValue));
    } else if (std::abs(value) < kLargestStep) {
      line_.step = static_cast<int64_t>(value);
    }
    return true;
  }

  int depth_ = 0;
  std::string key_;
  LogLine line_;
};

}  // namespace

std::optional<double> LogLine::find(std::string_view key) const {
  for (const auto& [name, value] : numbers) {
    if (name == key) return value;
  }
  return std::nullopt;
}

std::optional<std::string> read_log_lines(const std::filesystem::path& file,
                                          const std::function<void(const LogLine&)>& visit) {
  const io::InputFile input(file);
  std::string_view rest = input.bytes();
  LineParser parser;
  int64_t bad_lines = 0;
  int64_t first_bad_line = 0;
  for (int64_t number = 1; !rest.empty(); ++number) {
    const size_t end = rest.find('\n');
    const bool is_whole = end != std::string_view::npos;
    const std::string_view text = rest.substr(0, end);
    rest.remove_prefix(is_whole ? end + 1 : rest.size());
    if (const LogLine* line = parser.parse(text)) {
      visit(*line);
    } else if (is_whole && text.find_first_not_of(" \t\r") != std::string_view::npos && bad_lines++ == 0) {
      first_bad_line = number;
    }
  }
  if (bad_lines == 0) return std::nullopt;
  return fmt::format("{}:{}: left out, since it is not a JSON object with a step and a split{}",
                     file.string(), first_bad_line,
                     bad_lines > 1 ? fmt::format("; so were {} more", bad_lines - 1) : "");
}

}  // namespace ramet::cli
