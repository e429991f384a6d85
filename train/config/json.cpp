#include <ramet/core/check.h>
#include <ramet/train/config/json.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace ramet::train {
namespace {

/// A value as a message shows it.
std::string brief(const Json& value) {
  constexpr size_t kLongest = 60;
  std::string text = value.dump();
  if (text.size() <= kLongest) return text;
  if (value.is_array()) return fmt::format("a list of {}", value.elements().size());
  return value.is_object() ? "an object" : text;
}

template <class T, class Read>
std::vector<T> read_each(const Json& value, Read read) {
  std::vector<T> values;
  for (const Json& element : value.as_list()) values.push_back((element.*read)());
  return values;
}

}  // namespace

Origin Origin::member(std::string_view key) const {
  return {file, line, fmt::format("{}{}{}", path, path.empty() ? "" : ".", key), precedence};
}

Origin Origin::element(size_t index) const {
  return {file, line, fmt::format("{}[{}]", path, index), precedence};
}

std::string Origin::str() const {
  if (file.empty()) return "--set " + path;
  if (path.empty()) return file;
  return line > 0 ? fmt::format("{}:{}: {}", file, line, path) : fmt::format("{}: {}", file, path);
}

void Origin::reject(std::string_view problem) const { fail<JsonError>("{}: {}", str(), problem); }

Json::Json(std::nullptr_t) {}
Json::Json(Kind kind, int64_t integer) : kind_(kind), integer_(integer) {}
Json::Json(double value) : kind_(Kind::Real), real_(value) {}
Json::Json(std::string value) : kind_(Kind::String), string_(std::move(value)) {}
Json::Json(std::string_view value) : Json(std::string(value)) {}
Json::Json(const char* value) : Json(std::string(value)) {}
Json::Json(Array elements) : kind_(Kind::Array), elements_(std::move(elements)) {}
Json::Json(Object members) : kind_(Kind::Object), members_(std::move(members)) {}
Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
Json& Json::operator=(const Json& other) = default;
Json& Json::operator=(Json&& other) noexcept = default;
Json::~Json() = default;

bool Json::boolean() const {
  if (kind_ != Kind::Bool) reject_as_not("true or false");
  return integer_ != 0;
}

int64_t Json::integer() const {
  if (kind_ == Kind::Integer) return integer_;
  if (kind_ != Kind::Real || real_ != std::trunc(real_)) reject_as_not("an integer");
  if (std::abs(real_) >= 0x1p63) reject_as_not("an integer below 2^63");
  return static_cast<int64_t>(real_);
}

double Json::number() const {
  if (!is_number()) reject_as_not("a number");
  return kind_ == Kind::Real ? real_ : static_cast<double>(integer_);
}

const std::string& Json::string() const {
  if (!is_string()) reject_as_not("a string");
  return string_;
}

const Json::Array& Json::elements() const {
  if (!is_array()) reject_as_not("a list");
  return elements_;
}

const Json::Object& Json::members() const {
  if (!is_object()) reject_as_not("an object");
  return members_;
}

Json::Array& Json::elements() { return const_cast<Array&>(std::as_const(*this).elements()); }
Json::Object& Json::members() { return const_cast<Object&>(std::as_const(*this).members()); }

Json::Array Json::as_list() const { return is_array() ? elements_ : Array(1, *this); }
std::vector<int64_t> Json::integers() const { return read_each<int64_t>(*this, &Json::integer); }
std::vector<double> Json::numbers() const { return read_each<double>(*this, &Json::number); }
std::vector<std::string> Json::strings() const { return read_each<std::string>(*this, &Json::string); }

const Json* Json::find(std::string_view key) const {
  for (const Member& member : members()) {
    if (member.key == key) return &member.value;
  }
  return nullptr;
}

const Json& Json::operator[](std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) reject(fmt::format("the key \"{}\" is missing", key));
  return *value;
}

Json* Json::find(std::string_view key) { return const_cast<Json*>(std::as_const(*this).find(key)); }
Json& Json::operator[](std::string_view key) { return const_cast<Json&>(std::as_const(*this)[key]); }

Json& Json::set(std::string_view key, Json value) {
  if (Json* existing = find(key)) return *existing = std::move(value);
  members_.push_back({std::string(key), std::move(value)});
  return members_.back().value;
}

void Json::erase(std::string_view key) {
  std::erase_if(members(), [&](const Member& member) { return member.key == key; });
}

Json& Json::relocate(const Origin& origin) {
  origin_ = origin;
  for (size_t i = 0; i < elements_.size(); ++i) elements_[i].relocate(origin.element(i));
  for (Member& member : members_) member.value.relocate(origin.member(member.key));
  return *this;
}

Json Json::replaced_by(Json replacement) const {
  replacement.origin_ = origin_;
  return replacement;
}

void Json::reject_as_not(std::string_view expectation) const {
  reject(fmt::format("expected {}, found {}", expectation, brief(*this)));
}

bool operator==(const Json& a, const Json& b) {
  if (a.kind_ != b.kind_) return a.is_number() && b.is_number() && a.number() == b.number();
  return a.integer_ == b.integer_ && a.real_ == b.real_ && a.string_ == b.string_ &&
         a.elements_ == b.elements_ && a.members_.size() == b.members_.size() &&
         std::ranges::all_of(a.members_, [&](const Json::Member& member) {
           const Json* other = b.find(member.key);
           return other != nullptr && *other == member.value;
         });
}

std::vector<std::string> differences(const Json& before, const Json& after, const std::string& path) {
  if (before == after) return {};
  const Origin place{.path = path};
  std::vector<std::string> lines;
  const auto compare = [&](const Json* was, const Json* now, const Origin& inner) {
    const std::vector<std::string> more = differences(was ? *was : Json(), now ? *now : Json(), inner.path);
    lines.insert(lines.end(), more.begin(), more.end());
  };
  if (before.is_object() && after.is_object()) {
    // The options of another type differ as a matter of course.
    if (before.has("type")) compare(before.find("type"), after.find("type"), place.member("type"));
    if (!lines.empty()) return lines;
    for (const auto& [key, value] : before.members()) compare(&value, after.find(key), place.member(key));
    for (const auto& [key, value] : after.members()) {
      if (!before.has(key)) compare(nullptr, &value, place.member(key));
    }
  } else if (before.is_array() && after.is_array() && before.elements().size() == after.elements().size()) {
    for (size_t i = 0; i < before.elements().size(); ++i) {
      compare(&before.elements()[i], &after.elements()[i], place.element(i));
    }
  } else {
    const auto shown = [](const Json& value) { return value.is_null() ? "not set" : brief(value); };
    lines.push_back(fmt::format("{} was {}, is now {}", path, shown(before), shown(after)));
  }
  return lines;
}

}  // namespace ramet::train
