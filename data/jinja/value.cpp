#include <ramet/core/check.h>
#include <ramet/data/jinja/budget.h>
#include <ramet/data/jinja/value.h>

#include <algorithm>
#include <utility>

namespace ramet::data::jinja {
namespace {

/// Printing, comparing and destroying a value recurse.
constexpr int kDeepestValue = 120;
/// An allocation costs as much time and memory as several steps do.
constexpr size_t kStepsToAllocate = 4;

bool are_equal(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  spend_on_bytes(a.size());
  return a == b;
}

}  // namespace

Value::Value(ValueKind kind, std::shared_ptr<void> data) : kind_(kind), data_(std::move(data)) {
  spend(kStepsToAllocate);
}

Value::Value(Text text) : Value(ValueKind::String, std::make_shared<Text>(std::move(text))) {}

Value Value::undefined(std::string_view name) {
  constexpr size_t kLongestName = 100;
  return {ValueKind::Undefined, std::make_shared<std::string>(name.substr(0, kLongestName))};
}

Value Value::long_integer(double rounded, std::string_view digits) {
  Value value(ValueKind::Real, std::make_shared<std::string>(digits));
  value.real_ = rounded;
  return value;
}

Value Value::markup(Text text) {
  Value value(std::move(text));
  value.integer_ = 1;
  return value;
}

Value Value::list(List elements, ValueKind kind) {
  spend(elements.size());
  Value value(kind, std::make_shared<List>(std::move(elements)));
  for (const Value& element : value.elements()) value.hold(element);
  return value;
}

Value Value::dict(Members members, uint16_t turn) {
  spend(2 * members.size());
  Value value(ValueKind::Dict, std::make_shared<Members>(std::move(members)));
  value.integer_ = turn;
  for (const auto& [key, member] : value.members()) {
    value.hold(key);
    value.hold(member);
  }
  return value;
}

Value Value::new_namespace() { return {ValueKind::Namespace, std::make_shared<Members>()}; }
Value Value::loop(std::shared_ptr<Loop> state) { return {ValueKind::Loop, std::move(state)}; }
Value Value::function(Function body) {
  return {ValueKind::Function, std::make_shared<Function>(std::move(body))};
}

void Value::hold(const Value& inner) {
  if (inner.kind_ >= ValueKind::Namespace)
    fail<InputError>("keeping {} in {} is not supported", inner.description(), description());
  if (inner.depth_ >= kDeepestValue)
    fail<InputError>("a value is nested more than {} levels deep, which is the limit", kDeepestValue);
  depth_ = std::max<uint8_t>(depth_, inner.depth_ + 1);
}

bool Value::is_true() const {
  if (kind_ <= ValueKind::None) return false;
  if (is_number()) return number() != 0;
  if (is_string()) return text().size() > 0;
  return kind_ == ValueKind::Generator || kind_ >= ValueKind::Namespace || length() > 0;
}

int64_t Value::integer() const {
  if (!is_integer()) reject_as_not("an integer");
  return integer_;
}

double Value::number() const {
  if (!is_number()) reject_as_not("a number");
  return is_integer() ? static_cast<double>(integer_) : real_;
}

std::string_view Value::digits() const {
  return kind_ == ValueKind::Real && data_ ? *static_cast<const std::string*>(data_.get())
                                           : std::string_view();
}

const Text& Value::text() const {
  if (!is_string()) reject_as_not("a string");
  return *static_cast<const Text*>(data_.get());
}

const List& Value::elements() const {
  if (!has_elements()) reject_as_not("a list");
  return *static_cast<const List*>(data_.get());
}

const Members& Value::members() const {
  if (!is_dict() && kind_ != ValueKind::Namespace) reject_as_not("a dict");
  return *static_cast<const Members*>(data_.get());
}

Loop& Value::loop_state() const {
  if (kind_ != ValueKind::Loop) reject_as_not("a loop");
  return *static_cast<Loop*>(data_.get());
}

const Value* Value::find(const Value& key) const {
  for (const auto& [own, member] : members()) {
    if (own == key) return &member;
  }
  return nullptr;
}

const Value* Value::find_name(std::string_view key) const {
  spend_on_bytes(members().size());
  for (const auto& [own, member] : members()) {
    if (own.is_string() && are_equal(own.string(), key)) return &member;
  }
  return nullptr;
}

void Value::assign(const Value& key, const Value& value) const {
  if (kind_ != ValueKind::Namespace) reject_as_not("a namespace");
  Value(*this).hold(value);
  set_member(*static_cast<Members*>(data_.get()), key, value);
}

Value Value::call(const Arguments& arguments) const {
  if (kind_ != ValueKind::Function) fail<InputError>("cannot call {}", description());
  return (*static_cast<const Function*>(data_.get()))(arguments);
}

List Value::iterate() const {
  List items;
  if (kind_ == ValueKind::Generator) return std::exchange(*static_cast<List*>(data_.get()), {});
  if (has_elements()) {
    items = elements();
  } else if (is_string()) {
    for (const std::string_view character : characters(string()))
      items.emplace_back(text().copy_of(character));
  } else if (is_dict()) {
    for (const auto& member : members()) items.push_back(member.first);
  } else if (is_defined()) {
    fail<InputError>("cannot go through {}", description());
  }
  spend(items.size());
  return items;
}

int64_t Value::length() const {
  if (!is_defined()) return 0;
  if (is_dict()) return std::ssize(members());
  if (has_elements() && kind_ != ValueKind::Generator) return std::ssize(elements());
  if (!is_string()) fail<InputError>("{} has no length", description());
  spend_on_bytes(text().size());
  return std::ranges::count_if(string(), [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string Value::description() const {
  constexpr const char* kNames[] = {
      "an undefined value", "none",   "a boolean",   "an integer", "a number",
      "a string",           "a list", "a tuple",     "a range",    "a view",
      "a generator",        "a dict", "a namespace", "a loop",     "a function"};
  if (is_defined() || !data_) return kNames[static_cast<size_t>(kind_)];
  return fmt::format("{:?}, which is undefined", *static_cast<const std::string*>(data_.get()));
}

void Value::reject_as_not(std::string_view expectation) const {
  fail<InputError>("expected {}, found {}", expectation, description());
}

bool operator==(const Value& a, const Value& b) {
  spend();
  if (a.is_integer() && b.is_integer()) return a.integer_ == b.integer_;
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.kind_ != b.kind_) return false;
  if (a.kind_ <= ValueKind::None || a.data_ == b.data_) return true;
  if (a.is_string()) return are_equal(a.string(), b.string());
  if (a.has_elements() && a.kind_ != ValueKind::Generator) return a.elements() == b.elements();
  if (!a.is_dict() || a.length() != b.length()) return false;
  return std::ranges::all_of(a.members(), [&](const auto& member) {
    const Value* other = b.find(member.first);
    return other != nullptr && *other == member.second;
  });
}

bool is_less(const Value& a, const Value& b) {
  spend();
  if (a.is_integer() && b.is_integer()) return a.integer() < b.integer();
  if (a.is_number() && b.is_number()) return a.number() < b.number();
  if (a.is_string() && b.is_string()) {
    spend_on_bytes(std::min(a.text().size(), b.text().size()));
    return a.string() < b.string();
  }
  if (!a.is_list() || a.kind() != b.kind())
    fail<InputError>("cannot order {} and {}", a.description(), b.description());
  const auto [left, right] = std::ranges::mismatch(a.elements(), b.elements());
  return right != b.elements().end() && (left == a.elements().end() || is_less(*left, *right));
}

void set_member(Members& members, const Value& key, const Value& value) {
  const auto found = std::ranges::find(members, key, &Members::value_type::first);
  if (found == members.end()) {
    members.emplace_back(key, value);
  } else {
    found->second = value;
  }
}

bool Loop::has(size_t place) {
  while (place >= items.size()) {
    if (!take()) return false;
  }
  return true;
}

List Arguments::bind(std::span<const Parameter> parameters) const {
  spend(parameters.size() * (1 + named.size()));
  if (positional.size() > parameters.size())
    fail<InputError>("expected at most {} arguments, found {}", parameters.size(), positional.size());
  List values = positional;
  const std::span<const Parameter> open = parameters.subspan(positional.size());
  for (const auto& argument : named) {
    if (std::ranges::count(open, argument.first, &Parameter::name) == 0)
      fail<InputError>("the argument {:?} is not supported here", argument.first);
  }
  for (const Parameter& parameter : open) {
    const auto given = std::ranges::find(named, parameter.name, &decltype(named)::value_type::first);
    if (given == named.end() && !parameter.fallback)
      fail<InputError>("the argument {:?} is missing", parameter.name);
    values.push_back(given == named.end() ? *parameter.fallback : given->second);
  }
  return values;
}

}  // namespace ramet::data::jinja
