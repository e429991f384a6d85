#include <fmt/ranges.h>
#include <ramet/train/config/options.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace ramet::train {
namespace {

class BooleanType final : public ValueType {
 public:
  bool fits_kind(const Json& value) const override { return value.kind() == Json::Kind::Bool; }
  Json resolve(const Json& value) const override { return value.replaced_by(value.boolean()); }
  Json json_schema(const SchemaContext&) const override { return Json::Object{{"type", "boolean"}}; }
  std::string description() const override { return "true or false"; }
};

class NumberType final : public ValueType {
 public:
  NumberType(Range range, bool whole) : range_(range), whole_(whole) {}

  bool fits_kind(const Json& value) const override { return value.is_number(); }

  Json resolve(const Json& value) const override {
    if (!value.is_number() || !allows(value.number())) value.reject_as_not(description());
    return whole_ ? value.replaced_by(value.integer()) : value;
  }

  Json json_schema(const SchemaContext&) const override {
    Json schema = Json::Object{{"type", whole_ ? "integer" : "number"}};
    if (has_min()) schema.set(range_.min_excluded ? "exclusiveMinimum" : "minimum", range_.min);
    if (has_max()) schema.set(range_.max_excluded ? "exclusiveMaximum" : "maximum", range_.max);
    return schema;
  }

  std::string description() const override {
    std::string text = whole_ ? "an integer" : "a number";
    if (has_min()) text += fmt::format(" {} {}", range_.min_excluded ? ">" : ">=", range_.min);
    if (has_min() && has_max()) text += " and";
    if (has_max()) text += fmt::format(" {} {}", range_.max_excluded ? "<" : "<=", range_.max);
    return text;
  }

 private:
  bool has_min() const { return std::isfinite(range_.min); }
  bool has_max() const { return std::isfinite(range_.max); }
  bool allows(double x) const {
    return (range_.min_excluded ? x > range_.min : x >= range_.min) &&
           (range_.max_excluded ? x < range_.max : x <= range_.max) && (!whole_ || x == std::trunc(x));
  }

  Range range_;
  bool whole_;
};

class StringType : public ValueType {
 public:
  bool fits_kind(const Json& value) const override { return value.is_string(); }
  Json resolve(const Json& value) const override {
    if (!value.is_string() || value.string().empty()) value.reject_as_not(description());
    return value;
  }
  Json json_schema(const SchemaContext&) const override {
    return Json::Object{{"type", "string"}, {"minLength", 1}};
  }
  std::string description() const override { return "a string"; }
};

class InputPathType final : public StringType {
 public:
  Json resolve(const Json& value) const override {
    namespace fs = std::filesystem;
    std::string name = StringType::resolve(value).string();
    const char* home = std::getenv("HOME");  // NOLINT(concurrency-mt-unsafe): nothing sets variables
    if (name.starts_with("~/") && home != nullptr) name.replace(0, 1, home);
    const fs::path path = fs::absolute(fs::path(value.origin().file).parent_path() / name);
    // The system resolves "..", since after a link it is not the lexical parent. The file's own name stays,
    // even if it is a link.
    std::error_code error;
    const fs::path folder = fs::weakly_canonical(path.parent_path(), error);
    return value.replaced_by((error ? path : folder / path.filename()).string());
  }
  std::string description() const override { return "a path"; }
};

class ChoiceType final : public StringType {
 public:
  explicit ChoiceType(std::vector<std::string> names) : names_(std::move(names)) {}

  Json resolve(const Json& value) const override {
    const std::string name = StringType::resolve(value).string();
    if (std::ranges::find(names_, name) != names_.end()) return value;
    value.reject(fmt::format("unknown value {}; {}", value.dump(), suggestion(name, names_, "choices")));
  }
  Json json_schema(const SchemaContext&) const override {
    return Json::Object{{"enum", Json::array_of(names_)}};
  }
  std::string description() const override { return fmt::format("\"{}\"", fmt::join(names_, "\" or \"")); }

 private:
  std::vector<std::string> names_;
};

/// Edits that turn one name into the other, where swapping two neighbours is one and case is free.
size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i - 1])) ==
           std::tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& best = cost[i][j] = std::max(i, j);
      if (i == 0 || j == 0) continue;
      best = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) best = std::min(best, cost[i - 2][j - 2] + 1);
    }
  }
  return cost[a.size()][b.size()];
}

/// From 0 for the same name to 1 for one with nothing in common. An abbreviation or a part, such as "lr" of
/// "learning_rate" or "kernel" of "kernel_size", counts as close.
double dissimilarity(std::string_view a, std::string_view b) {
  const auto [shorter, longer] = std::minmax({a.size(), b.size()});
  const size_t edits = edit_distance(a, b);
  const double share = static_cast<double>(edits) / static_cast<double>(std::max<size_t>(longer, 1));
  return edits == longer - shorter && shorter > 1 ? share / 2 : share;
}

}  // namespace

ValueTypePtr value::boolean() { return std::make_shared<BooleanType>(); }
ValueTypePtr value::integer(Range range) { return std::make_shared<NumberType>(range, /*whole=*/true); }
ValueTypePtr value::number(Range range) { return std::make_shared<NumberType>(range, /*whole=*/false); }
ValueTypePtr value::string() { return std::make_shared<StringType>(); }
ValueTypePtr value::input_path() { return std::make_shared<InputPathType>(); }
ValueTypePtr value::choice(std::vector<std::string> names) {
  return std::make_shared<ChoiceType>(std::move(names));
}

std::string suggestion(std::string_view name, const std::vector<std::string>& known, std::string_view noun) {
  constexpr size_t kLongestCompared = 100;  // Comparing takes the product of the lengths in memory.
  name = name.substr(0, kLongestCompared);
  const auto nearest = std::ranges::min_element(
      known, {}, [&](const std::string& candidate) { return dissimilarity(name, candidate); });
  if (nearest == known.end()) return fmt::format("there are no {} here", noun);
  return fmt::format("did you mean \"{}\"? The {} are: {}", *nearest, noun, fmt::join(known, ", "));
}

}  // namespace ramet::train
