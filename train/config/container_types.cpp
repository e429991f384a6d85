#include <fmt/format.h>
#include <ramet/train/config/options.h>

#include <algorithm>

namespace ramet::train {
namespace {

class ListType final : public ValueType {
 public:
  ListType(ValueTypePtr element, ListLength length) : element_(std::move(element)), length_(length) {}

  bool fits_kind(const Json& value) const override { return value.is_array(); }

  Json resolve(const Json& value) const override {
    if (!value.is_array() || value.elements().size() < length_.min || value.elements().size() > length_.max) {
      value.reject_as_not(description());
    }
    Json resolved = value;
    for (Json& element : resolved.elements()) element = element_->resolve(element);
    return resolved;
  }

  Json json_schema(const SchemaContext& context) const override {
    // A list replaces an inherited one, so its items are always complete.
    Json schema = Json::Object{{"type", "array"}, {"items", element_->json_schema({context.definitions})}};
    if (length_.min > 0) schema.set("minItems", length_.min);
    if (is_bounded()) schema.set("maxItems", length_.max);
    return schema;
  }

  std::string description() const override {
    std::string count = length_.min > 0 ? fmt::format(" of {} or more", length_.min) : "";
    if (is_bounded()) count = fmt::format(" of {} to {}", length_.min, length_.max);
    if (length_.min == length_.max) count = fmt::format(" of {}", length_.min);
    return fmt::format("a list{}, each {}", count, element_->description());
  }

  const Options* nested_options() const override { return element_->nested_options(); }
  /// A caller that walks a list asks for each element.
  const Options* options_of(const Json& value) const override {
    return value.is_array() ? nested_options() : element_->options_of(value);
  }

 private:
  bool is_bounded() const { return length_.max != ListLength().max; }

  ValueTypePtr element_;
  ListLength length_;
};

class EitherType final : public ValueType {
 public:
  EitherType(ValueTypePtr first, ValueTypePtr second)
      : first_(std::move(first)), second_(std::move(second)) {}

  bool fits_kind(const Json& value) const override {
    return first_->fits_kind(value) || second_->fits_kind(value);
  }
  Json resolve(const Json& value) const override {
    if (!fits_kind(value)) value.reject_as_not(description());
    return (first_->fits_kind(value) ? first_ : second_)->resolve(value);
  }
  Json json_schema(const SchemaContext& context) const override {
    return Json::Object{{"anyOf", Json::Array{first_->json_schema(context), second_->json_schema(context)}}};
  }
  std::string description() const override {
    // "X, or a list, each X" need not say X twice.
    const std::string first = first_->description();
    std::string second = second_->description();
    const std::string repeat = ", each " + first;
    if (second.ends_with(repeat)) second.resize(second.size() - repeat.size());
    return first + ", or " + second;
  }
  const Options* nested_options() const override {
    return first_->nested_options() ? first_->nested_options() : second_->nested_options();
  }
  const Options* options_of(const Json& value) const override {
    return (first_->fits_kind(value) ? first_ : second_)->options_of(value);
  }

 private:
  ValueTypePtr first_;
  ValueTypePtr second_;
};

const Json* stated(const Json& object, std::string_view key) {
  const Json* value = object.find(key);
  return value != nullptr && !value->is_null() ? value : nullptr;
}

bool gives_way(const Option& option, const Json& object) {
  const Json* rival = option.excludes.empty() ? nullptr : stated(object, option.excludes);
  const Json* own = stated(object, option.name);
  if (rival == nullptr || own == nullptr) return rival != nullptr;
  if (own->origin().precedence == rival->origin().precedence) {
    own->reject(fmt::format(R"(give either "{}" or "{}", not both)", option.name, option.excludes));
  }
  return own->origin().precedence < rival->origin().precedence;
}

Json or_null(Json schema) {
  if (const Json* type = schema.find("type")) {
    schema.set("type", Json::Array{*type, "null"});
    return schema;
  }
  return Json::Object{{"anyOf", Json::Array{std::move(schema), Json::Object{{"type", "null"}}}}};
}

class ObjectType final : public ValueType {
 public:
  explicit ObjectType(Options options) : options_(std::move(options)) {}

  bool fits_kind(const Json& value) const override { return value.is_object(); }

  Json resolve(const Json& value) const override {
    reject_unknown_keys(value);
    Json resolved = value.replaced_by(Json::Object());
    for (const Option& option : options_) {
      if (gives_way(option, value)) continue;
      if (const Json* given = stated(value, option.name)) {
        resolved.set(option.name, option.type->resolve(*given));
      } else if (!option.default_value) {
        value.reject(fmt::format("the key \"{}\" is missing; it takes {}. {}", option.name,
                                 option.type->description(), option.help));
      } else if (Json fallback = *option.default_value; !fallback.is_null()) {
        resolved.set(option.name,
                     option.type->resolve(fallback.relocate(value.origin().member(option.name))));
      }
    }
    return resolved;
  }

  Json json_schema(const SchemaContext& context) const override {
    Json properties = Json::Object();
    Json::Array required;
    for (const Option& option : options_) {
      const Json type = option.type->json_schema(context);
      Json& property = properties.set(option.name, option.default_value ? or_null(type) : type);
      if (!option.help.empty()) property.set("description", option.help);
      if (!option.default_value) {
        required.emplace_back(option.name);
      } else if (!option.default_value->is_null()) {
        property.set("default", *option.default_value);
      }
    }
    Json schema =
        Json::Object{{"type", "object"}, {"properties", properties}, {"additionalProperties", false}};
    if (context.complete && !required.empty()) schema.set("required", required);
    return schema;
  }

  std::string description() const override { return "an object"; }
  const Options* nested_options() const override { return &options_; }

 private:
  void reject_unknown_keys(const Json& value) const {
    std::vector<std::string> names(options_.size());
    std::ranges::transform(options_, names.begin(), &Option::name);
    for (const auto& [key, member] : value.members()) {
      if (std::ranges::find(names, key) == names.end()) {
        member.reject(fmt::format("unknown key \"{}\"; {}", key, suggestion(key, names, "keys")));
      }
    }
  }

  Options options_;
};

}  // namespace

Options operator+(Options first, const Options& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

ValueTypePtr value::list(ValueTypePtr element, ListLength length) {
  return std::make_shared<ListType>(std::move(element), length);
}

ValueTypePtr value::object(Options options) { return std::make_shared<ObjectType>(std::move(options)); }

ValueTypePtr value::either(ValueTypePtr first, ValueTypePtr second) {
  return std::make_shared<EitherType>(std::move(first), std::move(second));
}

ValueTypePtr value::one_or_list(const ValueTypePtr& element, ListLength length) {
  return either(element, list(element, length));
}

}  // namespace ramet::train
