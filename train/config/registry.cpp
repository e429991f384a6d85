#include <ramet/core/check.h>
#include <ramet/train/config/find_option.h>
#include <ramet/train/config/registry.h>

#include <algorithm>

namespace ramet::train {
namespace {

std::vector<std::string> spellings(const TypeDeclaration& type) {
  std::vector<std::string> names = type.aliases;
  names.insert(names.begin(), type.name);
  return names;
}

std::vector<std::string> type_names(const Catalog& catalog) {
  std::vector<std::string> names;
  for (const TypeDeclaration& type : catalog.types()) {
    std::ranges::copy(spellings(type), std::back_inserter(names));
  }
  return names;
}

bool is_spelt(const TypeDeclaration& type, const std::string& name) {
  return std::ranges::count(spellings(type), name) > 0;
}

bool has_option(const TypeDeclaration& type, std::string_view name) {
  return find_option(type.options, name) != nullptr;
}

class CatalogType final : public ValueType {
 public:
  explicit CatalogType(const Catalog& catalog) : catalog_(catalog) {}

  bool fits_kind(const Json& value) const override { return value.is_object(); }

  Json resolve(const Json& value) const override {
    if (!value.is_object()) {
      const Json example = value.is_string() ? value : Json(catalog_.types().front().name);
      value.reject_as_not(fmt::format("an object such as {{\"type\": {}}}", example.dump()));
    }
    const Json name = type_name(value);
    const TypeDeclaration& type = catalog_.types()[catalog_.index_of(name)];
    Json kept = value;
    std::erase_if(kept.members(), [&](const Json::Member& member) {
      return member.value.origin().precedence < name.origin().precedence && !has_option(type, member.key) &&
             any_type_has(member.key);
    });
    if (kept.has("type")) kept.set("type", name.replaced_by(type.name));
    return object_type(type)->resolve(kept);
  }

  Json json_schema(const SchemaContext& context) const override {
    const std::string name = catalog_.family() + (context.complete ? "" : "_override");
    if (!context.definitions->has(name)) {
      context.definitions->set(name, {});  // Ends the recursion of a type that holds its own family.
      context.definitions->set(name, definition(context));
    }
    return Json::Object{{"$ref", "#/$defs/" + name}};
  }

  std::string description() const override {
    return fmt::format("an object of some {} type", catalog_.family());
  }

  const Options* options_of(const Json& value) const override { return &catalog_.declaration(value).options; }

 private:
  Json type_name(const Json& value) const {
    if (const Json* name = value.find("type"); name != nullptr && !name->is_null()) return *name;
    if (!catalog_.default_type().empty()) return catalog_.default_type();
    // Reports a misspelt "type" as such, or else that it is missing.
    Options any_option{{"type", value::choice(type_names(catalog_)), kRequired, ""}};
    for (const auto& [key, member] : value.members()) {
      if (any_type_has(key)) any_option.push_back({key, value::string(), kUnset, ""});
    }
    return value::object(any_option)->resolve(value);
  }

  bool any_type_has(std::string_view option) const {
    return std::ranges::any_of(catalog_.types(), [&](const auto& type) { return has_option(type, option); });
  }

  static ValueTypePtr object_type(const TypeDeclaration& type) {
    return value::object(Options{{"type", value::string(), type.name, type.help}} + type.options);
  }

  Json definition(const SchemaContext& context) const {
    const auto type_is = [](const std::vector<std::string>& names) {
      return Json::Object{{"type", Json::Object{{"enum", Json::array_of(names)}}}};
    };
    const Json required = Json::Array{"type"};
    Json::Array cases;
    for (const TypeDeclaration& type : catalog_.types()) {
      Json condition = Json::Object{{"properties", type_is(spellings(type))}};
      if (!context.complete || type.name != catalog_.default_type()) condition.set("required", required);
      cases.emplace_back(Json::Object{{"if", condition}, {"then", object_type(type)->json_schema(context)}});
    }
    Json schema =
        Json::Object{{"type", "object"}, {"properties", type_is(type_names(catalog_))}, {"allOf", cases}};
    if (context.complete && catalog_.default_type().empty()) schema.set("required", required);
    return schema;
  }

  const Catalog& catalog_;
};

}  // namespace

size_t Catalog::index_of(const Json& name) const {
  const auto found =
      std::ranges::find_if(types_, [&](const auto& type) { return is_spelt(type, name.string()); });
  if (found == types_.end()) {
    name.reject(fmt::format("unknown {} type {}; {}", family_, name.dump(),
                            suggestion(name.string(), type_names(*this), "types")));
  }
  return static_cast<size_t>(found - types_.begin());
}

void Catalog::declare(TypeDeclaration type) {
  RAMET_CHECK(std::ranges::count(type_names(*this), type.name) == 0, "there is already a {} type \"{}\"",
              family_, type.name);
  types_.push_back(std::move(type));
}

void Catalog::make_all_capturable() {
  for (TypeDeclaration& type : types_) type.capturable = true;
}

void Catalog::check_traits(const TypeDeclaration& type, const std::type_info& expected) const {
  RAMET_CHECK(!type.traits.has_value() || type.traits.type() == expected,
              "the {} type \"{}\" has the traits {}, but its registry takes {}", family_, type.name,
              class_name(type.traits.type()), class_name(expected));
}

ValueTypePtr value::one_of(const Catalog& catalog) { return std::make_shared<CatalogType>(catalog); }

}  // namespace ramet::train
