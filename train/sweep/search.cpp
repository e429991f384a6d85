#include <ramet/core/check.h>
#include <ramet/core/random.h>
#include <ramet/io/text/unicode.h>
#include <ramet/train/config/sources.h>
#include <ramet/train/sweep/search.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace ramet::train::sweep {
namespace {

/// Commas within brackets, braces and quotes belong to a value.
std::vector<std::string_view> split_values(std::string_view text) {
  std::vector<std::string_view> values;
  size_t start = 0;
  int64_t depth = 0;
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (is_quoted && c == '\\') ++i;
    if (c == '"') is_quoted = !is_quoted;
    if (is_quoted) continue;
    if (c == '[' || c == '{') ++depth;
    if (c == ']' || c == '}') --depth;
    if (c != ',' || depth != 0) continue;
    values.push_back(io::trim(text.substr(start, i - start)));
    start = i + 1;
  }
  if (depth != 0 || is_quoted) throw InputError("a bracket, a brace or a quote is not closed");
  values.push_back(io::trim(text.substr(start)));
  return values;
}

std::optional<Interval> parse_interval(std::string_view text) {
  constexpr std::string_view kLogarithmic = "log:";
  constexpr double kLargest = 1e15;
  constexpr double kNarrowest = 1e-100;
  const bool is_logarithmic = text.starts_with(kLogarithmic);
  if (is_logarithmic) text.remove_prefix(kLogarithmic.size());
  const size_t dots = text.find("..");
  if (dots == std::string_view::npos) return std::nullopt;
  const Json low = parse_value(text.substr(0, dots), {});
  const Json high = parse_value(text.substr(dots + 2), {});
  if (!low.is_number() || !high.is_number()) return std::nullopt;
  if (!(high.number() - low.number() > kNarrowest)) throw InputError("a range goes from low to high");
  if (low.number() < -kLargest || high.number() > kLargest)
    fail<InputError>("the ends of a range lie within ±{:g}", kLargest);
  if (is_logarithmic && low.number() < kNarrowest) throw InputError("a logarithmic range starts above 0");
  const bool is_whole = low.kind() == Json::Kind::Integer && high.kind() == Json::Kind::Integer;
  return Interval{low.number(), high.number(), is_whole, is_logarithmic};
}

Json draw_from(const Interval& interval, Generator& generator) {
  const double low = interval.low;
  const double end = interval.high + (interval.is_whole ? 1 : 0);
  const double place = generator.uniform();
  const double value = interval.is_logarithmic ? low * std::pow(end / low, place) : low + (end - low) * place;
  if (interval.is_whole) return static_cast<int64_t>(std::clamp(std::floor(value), low, interval.high));
  // Three digits are easy to read and to type, and hide how a C library rounds its powers.
  const double scale = interval.is_logarithmic ? std::min(value, end - low) : end - low;
  const double step = std::pow(10, std::floor(std::log10(scale)) - 2);
  const double rounded = Json::parse(fmt::format("{:.14e}", std::round(value / step) * step)).number();
  return std::clamp(rounded, low, end);
}

std::vector<Json> whole_grid(const std::vector<Axis>& axes) {
  std::vector<Json> trials{Json::Object()};
  for (const Axis& axis : axes) {
    std::vector<Json> longer;
    for (const Json& trial : trials) {
      for (const Json& value : axis.values) longer.emplace_back(trial).set(axis.key, value);
    }
    trials = std::move(longer);
  }
  return trials;
}

std::vector<Json> random_trials(const std::vector<Axis>& axes, int64_t count, uint64_t seed) {
  // Ranges of whole numbers may have fewer combinations than are asked for.
  constexpr int64_t kDrawsForEach = 50;
  std::vector<Json> trials;
  std::set<std::string> drawn;
  for (int64_t draw = 0; draw < kDrawsForEach * count && std::ssize(trials) < count; ++draw) {
    Json trial = Json::Object();
    for (const Axis& axis : axes) {
      Generator generator(derive_key(derive_key(seed, draw), axis.key));
      trial.set(axis.key, axis.interval ? draw_from(*axis.interval, generator)
                                        : axis.values[generator.below(axis.values.size())]);
    }
    if (drawn.insert(trial.dump()).second) trials.push_back(std::move(trial));
  }
  return trials;
}

}  // namespace

Axis parse_axis(std::string_view text) {
  try {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string_view::npos)
      throw InputError("expected KEY=V1,V2, such as optimizer.lr=1e-3,1e-2");
    Axis axis{std::string(text.substr(0, equals))};
    const std::vector<std::string_view> texts = split_values(text.substr(equals + 1));
    if (std::ssize(texts) > kMostTrials) fail<InputError>("the limit is {} values", kMostTrials);
    for (const std::string_view each : texts) {
      if (each.empty()) throw InputError("a value is empty");
      axis.interval = parse_interval(each);
      if (axis.interval && texts.size() > 1) throw InputError("a range cannot stand beside other values");
      if (axis.interval) break;
      const Json value = parse_value(each, {.path = axis.key});
      if (std::ranges::count(axis.values, value) > 0) fail<InputError>("{} is there twice", each);
      axis.values.push_back(value);
    }
    return axis;
  } catch (const InputError& error) {
    fail<InputError>("--vary {}: {}", text, error.what());
  }
}

std::vector<Json> choose_trials(const std::vector<Axis>& axes, std::optional<int64_t> count, uint64_t seed) {
  if (count && (*count < 1 || *count > kMostTrials))
    fail<InputError>("--trials: expected 1 to {}, found {}", kMostTrials, *count);
  double combinations = 1;
  for (const Axis& axis : axes) {
    if (std::ranges::count(axes, axis.key, &Axis::key) > 1)
      fail<InputError>("--vary {}: the key is there twice; put commas between its values", axis.key);
    if (axis.interval && !count)
      fail<InputError>("--vary {}: a range is for a random search; add --trials N", axis.key);
    combinations *= axis.interval ? HUGE_VAL : static_cast<double>(axis.values.size());
  }
  if (count && static_cast<double>(*count) < combinations) return random_trials(axes, *count, seed);
  if (combinations > kMostTrials) {
    fail<InputError>("--vary: the grid has {:.0f} trials, and the limit is {}; --trials N draws some of them",
                     combinations, kMostTrials);
  }
  return whole_grid(axes);
}

std::string value_text(const Json& value) { return value.is_string() ? value.string() : value.dump(); }

std::string values_text(const Json& values) {
  std::string text;
  for (const auto& [key, value] : values.members())
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", key, value_text(value));
  return text;
}

}  // namespace ramet::train::sweep
