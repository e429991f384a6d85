#include <ramet/core/check.h>
#include <ramet/data/jinja/budget.h>
#include <ramet/data/jinja/operations.h>
#include <ramet/data/jinja/printing.h>

#include <algorithm>
#include <cmath>

namespace ramet::data::jinja {
namespace {

void check_fits(bool overflows) {
  if (overflows) fail<InputError>("an integer beyond 64 bits is not supported");
}

int64_t power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) check_fits(__builtin_mul_overflow(result, base, &result));
    if (exponent > 1) check_fits(__builtin_mul_overflow(base, base, &base));
  }
  return result;
}

int64_t calculate_integers(std::string_view operation, int64_t a, int64_t b) {
  int64_t result = 0;
  if (operation == "**") return power(a, b);
  if (operation == "+" || operation == "-" || operation == "*") {
    check_fits(operation == "+"   ? __builtin_add_overflow(a, b, &result)
               : operation == "-" ? __builtin_sub_overflow(a, b, &result)
                                  : __builtin_mul_overflow(a, b, &result));
    return result;
  }
  if (b == -1) return operation == "%" ? 0 : calculate_integers("-", 0, a);
  // Python rounds a quotient down, and not towards zero.
  const bool was_rounded_up = a % b != 0 && (a < 0) != (b < 0);
  return operation == "%" ? a % b + (was_rounded_up ? b : 0) : a / b - (was_rounded_up ? 1 : 0);
}

double calculate_reals(std::string_view operation, double a, double b) {
  if (operation == "+") return a + b;
  if (operation == "-") return a - b;
  if (operation == "*") return a * b;
  if (operation == "/") return a / b;
  if (operation == "**") return std::pow(a, b);
  double rest = std::fmod(a, b);
  if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
  return operation == "%" ? std::copysign(rest, b) : std::copysign(std::round((a - rest) / b), a / b);
}

Value calculate_numbers(std::string_view operation, const Value& a, const Value& b) {
  if (b.number() == 0 && (operation.starts_with('/') || operation == "%"))
    fail<InputError>("division by zero");
  const bool is_whole =
      a.is_integer() && b.is_integer() && operation != "/" && (operation != "**" || b.integer() >= 0);
  if (is_whole) return calculate_integers(operation, a.integer(), b.integer());
  return calculate_reals(operation, a.number(), b.number());
}

/// Whatever is added to markup is escaped for HTML, in jinja2 too.
Text as_markup(const Value& value) {
  constexpr std::pair<const char*, const char*> kEntities[] = {
      {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}};
  Text text = to_text(value);
  if (value.is_markup()) return text;
  for (const auto& [character, entity] : kEntities) text = replace(text, character, Text(entity), -1);
  return text;
}

Value repeat(const Value& sequence, int64_t count) {
  if (!sequence.is_true()) return sequence;
  Text text;
  List list;
  for (int64_t i = 0; i < count; ++i) {
    if (sequence.is_string()) {
      text.append(sequence.text());
    } else {
      spend(2 * sequence.elements().size());
      list.insert(list.end(), sequence.elements().begin(), sequence.elements().end());
    }
  }
  return sequence.is_string() ? Value(std::move(text)) : Value::list(std::move(list), sequence.kind());
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is_string()) return find(whole.string(), part.string()) != std::string_view::npos;
  if (whole.is_dict()) return whole.find(part) != nullptr;
  const List items = whole.iterate();
  return std::ranges::find(items, part) != items.end();
}

std::optional<Value> loop_attribute(Loop& loop, std::string_view name) {
  const size_t index = loop.index;
  if (name == "index" || name == "index0") return index + (name == "index" ? 1 : 0);
  if (name == "depth" || name == "depth0") return name == "depth" ? 1 : 0;
  if (name == "first") return index == 0;
  if (name == "last") return !loop.has(index + 1);
  if (name == "previtem" && index > 0) return loop.items[index - 1];
  if (name == "nextitem" && loop.has(index + 1)) return loop.items[index + 1];
  if (name != "length" && name != "revindex" && name != "revindex0") return std::nullopt;
  loop.has(SIZE_MAX);
  return loop.items.size() - (name == "length" ? 0 : name == "revindex" ? index : index + 1);
}

bool is_indexed(const Value& value) {
  return value.is_string() || value.is_list() || value.kind() == ValueKind::Range;
}

}  // namespace

Value calculate(std::string_view operation, const Value& a, const Value& b) {
  if (operation == "+" && a.is_string() && b.is_string() && (a.is_markup() || b.is_markup()))
    return Value::markup(std::move(as_markup(a).append(as_markup(b))));
  if (operation == "~" || (operation == "+" && a.is_string() && b.is_string())) {
    Text text = to_text(a);
    print(b, text);
    return text;
  }
  if (a.is_number() && b.is_number()) return calculate_numbers(operation, a, b);
  if (operation == "+" && a.is_list() && a.kind() == b.kind()) {
    List joined = a.iterate();
    joined.insert(joined.end(), b.elements().begin(), b.elements().end());
    return Value::list(std::move(joined), a.kind());
  }
  if (operation == "*" && (a.is_string() || a.is_list()) && b.is_integer()) return repeat(a, b.integer());
  if (operation == "*" && (b.is_string() || b.is_list()) && a.is_integer()) return repeat(b, a.integer());
  if (operation == "%" && a.is_string()) fail<InputError>("formatting a string with % is not supported");
  fail<InputError>("cannot apply {} to {} and {}", operation, a.description(), b.description());
}

bool compare(std::string_view operation, const Value& a, const Value& b) {
  if (operation == "==" || operation == "!=") return (a == b) == (operation == "==");
  if (operation.ends_with("in")) return contains(b, a) == (operation == "in");
  return (operation.starts_with('<') ? is_less(a, b) : is_less(b, a)) || (operation.ends_with('=') && a == b);
}

Value attribute(const Value& object, std::string_view name) {
  if (!object.is_defined()) fail<InputError>("cannot read {:?} of {}", name, object.description());
  std::optional<Value> found = method(object, name);
  if (!found && object.kind() == ValueKind::Loop) found = loop_attribute(object.loop_state(), name);
  if (found) return *found;
  const bool has_members = object.is_dict() || object.kind() == ValueKind::Namespace;
  const Value* member = has_members ? object.find_name(name) : nullptr;
  return member != nullptr ? *member : Value::undefined(name);
}

Value item(const Value& object, const Value& key) {
  if (const Value* member = object.is_dict() ? object.find(key) : nullptr) return *member;
  if (key.is_string()) return attribute(object, key.string());
  const std::string name = key.is_integer() ? fmt::format("item {}", key.integer()) : "an item";
  if (!object.is_defined()) fail<InputError>("cannot read {} of {}", name, object.description());
  if (!key.is_integer() || !is_indexed(object)) return Value::undefined(name);
  const int64_t index = key.integer() + (key.integer() < 0 ? object.length() : 0);
  if (index < 0 || index >= object.length()) return Value::undefined(name);
  return object.is_string() ? object.text().copy_of(characters(object.string())[index])
                            : object.elements()[index];
}

Value slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!is_indexed(object)) fail<InputError>("cannot slice {}", object.description());
  const int64_t size = object.length();
  const int64_t stride = step.is_none() ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) fail<InputError>("the step of a slice is 0");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto bound = [&](const Value& stated, int64_t fallback) {
    if (stated.is_none()) return fallback;
    return std::clamp(stated.integer() + (stated.integer() < 0 ? size : 0), lowest, highest);
  };
  const int64_t end = bound(stop, stride > 0 ? highest : lowest);
  const Parts all = object.is_string() ? characters(object.string()) : Parts();
  Text text;
  List list;
  for (int64_t i = bound(start, stride > 0 ? lowest : highest); stride > 0 ? i < end : i > end; i += stride) {
    if (object.is_string()) {
      text.append(object.text(), all[i]);
    } else {
      list.push_back(object.elements()[i]);
    }
  }
  return object.is_string() ? Value(std::move(text)) : Value::list(std::move(list), object.kind());
}

}  // namespace ramet::data::jinja
