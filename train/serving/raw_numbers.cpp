#include <fmt/format.h>
#include <ramet/io/text/number_text.h>
#include <ramet/io/text/regex_text.h>
#include <ramet/train/serving/raw_cells.h>

namespace ramet::train::raw {
namespace {

constexpr const char* kNoBreakSpace = "\u00A0";
constexpr const char* kNarrowSpace = "\u202F";
constexpr const char* kMinus = "\u2212";
/// Four marks between groups of digits, one before the unit, and one at each end.
constexpr int64_t kMostPieces = 8;

/// A table's reader has made Greek of the micro sign.
std::vector<std::string> unit_spellings(const std::string& unit) {
  // What a number may hold itself cannot be split off.
  if (unit.find_first_not_of(".,'eE+-") == std::string::npos) return {};
  constexpr std::string_view kMu = "\u03BC";
  if (!unit.starts_with(kMu)) return {unit};
  return {unit, "\u00B5" + unit.substr(kMu.size())};
}

/// Its limits keep a number within the range of a double, where a cast cannot fail.
std::string digits_regex(char decimal) {
  std::vector<std::string> wholes{R"(\d{1,40})"};
  for (const char* mark : {decimal == '.' ? "," : R"(\.)", "'", " ", kNoBreakSpace, kNarrowSpace})
    wholes.push_back(fmt::format(R"([1-9]\d{{0,2}}(?:{}\d{{3}}){{1,4}})", mark));
  return fmt::format(R"((?:{0}(?:[{1}]\d{{0,40}})?|[{1}]\d{{1,40}})(?:[eE][-+]?(?:[01]?\d?\d|2[0-5]\d))?)",
                     io::regex_any_of(wholes), decimal);
}

std::string number_regex(const std::string& unit, char decimal) {
  const std::string digits = digits_regex(decimal);
  const std::string sign = fmt::format("[-+{}]", kMinus);
  const std::string gap = fmt::format("(?: +|{}|{})", kNoBreakSpace, kNarrowSpace);
  std::vector<std::string> unsigned_forms;
  std::vector<std::string> forms;
  // A unit may be left out, unless 0.5 could then mean 50%.
  if (unit != "%") unsigned_forms.push_back(digits);
  for (const std::string& spelling : unit_spellings(unit)) {
    const std::string name = io::regex_literal(spelling);
    const bool may_touch = io::parse_number("1" + spelling, decimal).has_value();
    unsigned_forms.push_back(fmt::format("{}{}{}{}", digits, gap, may_touch ? "?" : "", name));
    if (!io::parse_number(spelling + "1", decimal)) continue;
    unsigned_forms.push_back(fmt::format("{}{}?{}", name, gap, digits));
    forms.push_back(fmt::format("{}{}?{}{}", name, gap, sign, digits));
  }
  forms.push_back(fmt::format(R"({0}?{1}|\({1}\))", sign, io::regex_any_of(unsigned_forms)));
  return fmt::format(R"({0}{1}{0})", fmt::format(R"([ \t\r\n]*{}?[ \t\r\n]*)", kNoBreakSpace),
                     io::regex_any_of(forms));
}

/// Leaves of texts that match `number_regex` what a cast reads.
Texts plain_digits(Texts texts, const std::string& unit, char decimal) {
  const std::string has_digit = R"((?s).*\d.*)";
  std::vector<std::string> around = unit_spellings(unit);
  around.insert(around.end(), {"\t", "\r", "\n", "(", ")", kMinus});
  for (const std::string& mark : around) texts = texts.piece(mark, has_digit);
  for (const char* mark : {kNoBreakSpace, kNarrowSpace, "'", decimal == '.' ? "," : "."})
    texts = texts.rejoined(mark, kMostPieces);
  // Spaces come in runs of any length, and only a split at all of them makes a run one delimiter.
  const Wire groups = texts.followed_by(" _ _ _ _").split("").wire;
  const auto group = [&](int64_t i) {
    return onnx::node("Gather", {groups, groups.graph->scalar(i, kInt64)}, {{"axis", 1}});
  };
  texts = {group(0)};
  for (int64_t i = 1; i < 5; ++i) texts = {onnx::node("StringConcat", {texts.wire, group(i)})};
  texts = texts.piece("_", has_digit);
  if (decimal == '.') return texts;
  return {onnx::where(texts.matches(".*,.*"), texts.rejoined(",", 2, ".").wire, texts.wire)};
}

}  // namespace

std::string padded(const std::string& regex) {
  return regex.empty() ? regex : fmt::format("{0}(?:{1}){0}", R"([\t-\r\x{85}\pZ]*)", regex);
}

Wire is_among(const Texts& cells, std::span<const std::string_view> words) {
  std::vector<std::string> choices;
  for (const std::string_view word : words) choices.push_back(io::regex_literal(word));
  return cells.matches(padded(io::regex_any_of(choices)));
}

ReadCells read_numbers(const Texts& cells, const NumberSpelling& spelling) {
  const char decimal = spelling.decimal.value_or('.');
  Wire is_number = cells.matches(number_regex(spelling.unit, decimal));
  if (!spelling.decimal) is_number = is_number & !cells.matches(R"(\D*[1-9]\d{0,2}[.,]\d{3}(?:[eE].*)?\D*)");
  const Wire missing = is_among(cells, io::missing_cells());
  // One more number keeps an empty batch from leaving no pieces to pick.
  onnx::Graph& graph = *cells.wire.graph;
  const Texts numbers = onnx::concatenate({cells.unless(!is_number, "0"), onnx::texts(graph, {"0"})});
  const Wire cast = plain_digits(numbers, spelling.unit, decimal).wire.to(kFloat64);
  const Wire size = onnx::node("Abs", {onnx::node("Slice", {cast, graph.list({0}), graph.list({-1})})});
  const Wire is_negative = cells.matches(fmt::format(R"((?s)\D*[-({}].*)", kMinus));
  return {onnx::where(is_negative, onnx::node("Neg", {size}), size), missing, is_number | missing};
}

}  // namespace ramet::train::raw
