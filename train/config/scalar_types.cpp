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
    if (name.starts_with("hf://"))
      value.reject("only a model or a tokenizer comes from the hub; get other files with `hf download`");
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

}  // namespace

ValueTypePtr value::boolean() { return std::make_shared<BooleanType>(); }
ValueTypePtr value::integer(Range range) { return std::make_shared<NumberType>(range, /*whole=*/true); }
ValueTypePtr value::number(Range range) { return std::make_shared<NumberType>(range, /*whole=*/false); }
ValueTypePtr value::string() { return std::make_shared<StringType>(); }
ValueTypePtr value::input_path() { return std::make_shared<InputPathType>(); }
ValueTypePtr value::choice(std::vector<std::string> names) {
  return std::make_shared<ChoiceType>(std::move(names));
}

}  // namespace ramet::train
