// Filters and tests.

#include <ramet/core/check.h>
#include <ramet/data/jinja/budget.h>
#include <ramet/data/jinja/operations.h>
#include <ramet/data/jinja/printing.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace ramet::data::jinja {
namespace {

/// Follows a path such as "function.name". With none, it is the value itself.
Value part_at(Value value, const Value& path) {
  if (path.is_none()) return value;
  if (!path.is_string()) return item(value, path);
  for (const std::string_view key : split(path.string(), ".")) {
    const bool is_index = !key.empty() && key.size() < 10 && key.find_first_not_of("0123456789") == key.npos;
    value = item(value, is_index ? Value(std::stoi(std::string(key))) : Value(key));
  }
  return value;
}

/// Each item after the key that it is ordered by.
Members with_keys(const List& items, const Value& case_sensitive, const Value& path) {
  Members keyed;
  for (const Value& each : items) {
    const Value key = part_at(each, path);
    const bool folds = key.is_string() && !case_sensitive.is_true();
    keyed.emplace_back(folds ? change_case(key.text(), Case::Lower) : key, each);
  }
  return keyed;
}

List sorted(Members keyed, bool reverse) {
  std::ranges::stable_sort(
      keyed, [&](const Value& a, const Value& b) { return reverse ? is_less(b, a) : is_less(a, b); },
      &Members::value_type::first);
  List items;
  for (const auto& member : keyed) items.push_back(member.second);
  return items;
}

/// The arguments from `first` on, which are for the filter or the test that an earlier one names.
Arguments passed_on(const Arguments& arguments, size_t first) {
  spend(arguments.positional.size() + arguments.named.size());
  if (arguments.positional.size() < first) fail<InputError>("an argument is missing");
  return {{arguments.positional.begin() + first, arguments.positional.end()}, arguments.named};
}

template <bool keeps, bool by_attribute>
Value select_filter(const Value& value, const Arguments& arguments) {
  const size_t place = by_attribute ? 1 : 0;
  const bool has_test = arguments.positional.size() > place;
  const Arguments of_test = passed_on(arguments, place + (has_test ? 1 : 0));
  List kept;
  for (const Value& each : value.is_true() ? value.iterate() : List()) {
    const Value judged = by_attribute ? part_at(each, arguments.positional[0]) : each;
    const bool passes =
        has_test ? passes_test(arguments.positional[place].string(), judged, of_test) : judged.is_true();
    if (passes == keeps) kept.push_back(each);
  }
  return Value::list(std::move(kept), ValueKind::Generator);
}

Value map_filter(const Value& value, const Arguments& arguments) {
  List items = value.is_true() ? value.iterate() : List();
  if (arguments.positional.empty()) {
    const List given = arguments.bind({{"attribute"}, {"default", nullptr}});
    for (Value& each : items) {
      each = part_at(each, given[0]);
      if (!each.is_defined() && !given[1].is_none()) each = given[1];
    }
  } else {
    const Arguments of_filter = passed_on(arguments, 1);
    // A string's characters are strings again, so maps of maps would go down without end.
    if (std::ranges::count(of_filter.positional, Value("map")) > 0)
      fail<InputError>("a map of a map of a map is not supported");
    for (Value& each : items) each = apply_filter(arguments.positional[0].string(), each, of_filter);
  }
  return Value::list(std::move(items), ValueKind::Generator);
}

Value join_filter(const Value& value, const Arguments& arguments) {
  const List given = arguments.bind({{"d", ""}, {"attribute", nullptr}});
  Text text;
  for (size_t i = 0; const Value& each : value.iterate()) {
    if (i++ > 0) print(given[0], text);
    print(part_at(each, given[1]), text);
  }
  return text;
}

Value indentation(const Value& width) { return width.is_string() ? width : calculate("*", " ", width); }

Value indent_filter(const Value& value, const Arguments& arguments) {
  const List given = arguments.bind({{"width", 4}, {"first", false}, {"blank", false}});
  const Value margin = indentation(given[0]);
  const Value lines = calculate("+", value, "\n");
  Text text;
  for (size_t i = 0; const std::string_view line : split_lines(lines.string())) {
    if (i > 0) text.append("\n");
    if (i++ == 0 ? given[1].is_true() : given[2].is_true() || !line.empty()) text.append(margin.text());
    text.append(lines.text(), line);
  }
  return text;
}

/// Transformers puts this in the place of jinja2's, which escapes for HTML.
Value json_filter(const Value& value, const Arguments& arguments) {
  const List given = arguments.bind(
      {{"ensure_ascii", false}, {"indent", nullptr}, {"separators", nullptr}, {"sort_keys", false}});
  JsonStyle style{.ensure_ascii = given[0].is_true(), .sort_keys = given[3].is_true()};
  if (!given[1].is_none()) {
    style.indent = to_text(indentation(given[1])).view();
    style.item_separator = ",";
  }
  if (!given[2].is_none()) {
    const List separators = given[2].iterate();
    if (separators.size() != 2) given[2].reject_as_not("two separators");
    style.item_separator = to_text(separators[0]).view();
    style.key_separator = to_text(separators[1]).view();
  }
  return to_json(value, style);
}

template <class Number>
std::optional<Number> number_in(const Value& value) {
  if (!value.is_defined()) value.reject_as_not("a number");
  if (value.is_integer()) return static_cast<Number>(value.integer());
  if (std::is_floating_point_v<Number> && value.is_number()) return static_cast<Number>(value.number());
  if (!value.is_string()) return std::nullopt;
  spend_on_bytes(value.text().size());
  std::string digits(strip(value.string(), Side::Both));
  if (digits.starts_with('+')) digits.erase(0, 1);
  Number number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return error == std::errc() && end == digits.data() + digits.size() ? std::optional(number) : std::nullopt;
}

Value int_filter(const Value& value, const Arguments& arguments) {
  Value fallback = arguments.bind({{"default", 0}})[0];
  if (const std::optional<int64_t> whole = number_in<int64_t>(value)) return *whole;
  const std::optional<double> real = number_in<double>(value);
  if (!real || !std::isfinite(*real)) return fallback;
  if (std::abs(*real) >= 0x1p63) fail<InputError>("an integer beyond 64 bits is not supported");
  return static_cast<int64_t>(*real);
}

Value default_filter(const Value& value, const Arguments& arguments) {
  const List given = arguments.bind({{"default_value", ""}, {"boolean", false}});
  return !value.is_defined() || (given[1].is_true() && !value.is_true()) ? given[0] : value;
}

template <bool largest>
Value extreme_filter(const Value& value, const Arguments& arguments) {
  const List given = arguments.bind({{"case_sensitive", false}, {"attribute", nullptr}});
  const List items = sorted(with_keys(value.iterate(), given[0], given[1]), largest);
  return items.empty() ? Value() : items.front();
}

template <Side side>
Value end_filter(const Value& value, const Arguments&) {
  const List items = value.iterate();
  return items.empty() ? Value() : side == Side::Start ? items.front() : items.back();
}

template <Case wanted>
Value case_filter(const Value& value, const Arguments&) {
  return change_case(to_text(value), wanted);
}

Value length_filter(const Value& value, const Arguments&) { return value.length(); }

struct Filter {
  std::string_view name;
  Value (*apply)(const Value& value, const Arguments& arguments);
};

constexpr Filter kFilters[] = {
    {"trim",
     [](const Value& value, const Arguments& arguments) -> Value {
       const Text text = to_text(value);
       return text.copy_of(
           strip(text.view(), Side::Both, optional_string(arguments.bind({{"chars", nullptr}})[0])));
     }},
    {"length", length_filter},
    {"count", length_filter},
    {"tojson", json_filter},
    {"default", default_filter},
    {"d", default_filter},
    {"select", select_filter<true, false>},
    {"reject", select_filter<false, false>},
    {"selectattr", select_filter<true, true>},
    {"rejectattr", select_filter<false, true>},
    {"map", map_filter},
    {"join", join_filter},
    {"indent", indent_filter},
    {"first", end_filter<Side::Start>},
    {"last", end_filter<Side::End>},
    {"min", extreme_filter<false>},
    {"max", extreme_filter<true>},
    {"lower", case_filter<Case::Lower>},
    {"upper", case_filter<Case::Upper>},
    {"capitalize", case_filter<Case::Capitalized>},
    {"title", case_filter<Case::Words>},
    {"int", int_filter},
    {"float",
     [](const Value& value, const Arguments& arguments) {
       const std::optional<double> real = number_in<double>(value);
       return real ? *real : arguments.bind({{"default", 0.0}})[0];
     }},
    {"abs", [](const Value& value,
               const Arguments&) { return calculate(value.number() < 0 ? "-" : "+", 0, value); }},
    {"string",
     [](const Value& value, const Arguments&) { return value.is_string() ? value : to_text(value); }},
    {"safe", [](const Value& value, const Arguments&) { return Value::markup(to_text(value)); }},
    {"list", [](const Value& value, const Arguments&) { return Value::list(value.iterate()); }},
    {"items",
     [](const Value& value, const Arguments&) {
       return Value::list(value.is_defined() ? items_of(value) : List(), ValueKind::Generator);
     }},
    {"replace",
     [](const Value& value, const Arguments& arguments) -> Value {
       const List given = arguments.bind({{"old"}, {"new"}, {"count", nullptr}});
       return replace(to_text(value), to_text(given[0]).view(), to_text(given[1]),
                      given[2].is_none() ? -1 : given[2].integer());
     }},
    {"reverse",
     [](const Value& value, const Arguments&) {
       if (value.is_string()) return slice(value, nullptr, nullptr, -1);
       const List items = value.iterate();
       return Value::list({items.rbegin(), items.rend()},
                          value.kind() == ValueKind::Generator ? ValueKind::List : ValueKind::Generator);
     }},
    {"sum",
     [](const Value& value, const Arguments& arguments) {
       List given = arguments.bind({{"attribute", nullptr}, {"start", 0}});
       for (const Value& each : value.iterate()) given[1] = calculate("+", given[1], part_at(each, given[0]));
       return given[1];
     }},
    {"sort",
     [](const Value& value, const Arguments& arguments) {
       const List given =
           arguments.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", nullptr}});
       if (given[2].is_string() && compare("in", ",", given[2]))
         fail<InputError>("sorting by several attributes is not supported");
       return Value::list(sorted(with_keys(value.iterate(), given[1], given[2]), given[0].is_true()));
     }},
    {"dictsort",
     [](const Value& value, const Arguments& arguments) {
       const List given = arguments.bind({{"case_sensitive", false}, {"by", "key"}, {"reverse", false}});
       const int place = given[1].string() == "value" ? 1 : 0;
       return Value::list(sorted(with_keys(items_of(value), given[0], place), given[2].is_true()));
     }},
    {"unique", [](const Value& value, const Arguments& arguments) {
       const List given = arguments.bind({{"case_sensitive", false}, {"attribute", nullptr}});
       List seen;
       List kept;
       for (const auto& [key, each] : with_keys(value.iterate(), given[0], given[1])) {
         if (std::ranges::find(seen, key) != seen.end()) continue;
         seen.push_back(key);
         kept.push_back(each);
       }
       return Value::list(std::move(kept), ValueKind::Generator);
     }}};

bool is_sequence(const Value& value) {
  return value.is_string() || value.is_list() || value.kind() == ValueKind::Range || value.is_dict() ||
         !value.is_defined();
}

struct Test {
  std::string_view name;
  bool (*passes)(const Value& value);
};

constexpr Test kTests[] = {
    {"defined", [](const Value& value) { return value.is_defined(); }},
    {"undefined", [](const Value& value) { return !value.is_defined(); }},
    {"none", [](const Value& value) { return value.is_none(); }},
    {"string", [](const Value& value) { return value.is_string(); }},
    {"mapping", [](const Value& value) { return value.is_dict(); }},
    {"sequence", is_sequence},
    {"iterable", [](const Value& value) { return is_sequence(value) || value.has_elements(); }},
    {"callable",
     [](const Value& value) { return value.kind() == ValueKind::Function || !value.is_defined(); }},
    {"number", [](const Value& value) { return value.is_number(); }},
    {"integer",
     [](const Value& value) { return value.kind() == ValueKind::Integer || !value.digits().empty(); }},
    {"float", [](const Value& value) { return value.kind() == ValueKind::Real && value.digits().empty(); }},
    {"boolean", [](const Value& value) { return value.kind() == ValueKind::Bool; }},
    {"true", [](const Value& value) { return value.kind() == ValueKind::Bool && value.is_true(); }},
    {"false", [](const Value& value) { return value.kind() == ValueKind::Bool && !value.is_true(); }},
    {"even", [](const Value& value) { return calculate("%", value, 2) == 0; }},
    {"odd", [](const Value& value) { return calculate("%", value, 2) == 1; }}};

/// The other names of operators.
constexpr std::pair<std::string_view, std::string_view> kComparisonTests[] = {
    {"eq", "=="}, {"equalto", "=="}, {"ne", "!="},         {"lt", "<"},  {"lessthan", "<"},
    {"le", "<="}, {"gt", ">"},       {"greaterthan", ">"}, {"ge", ">="}, {"in", "in"}};

}  // namespace

Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments) {
  const Filter* found = std::ranges::find(kFilters, name, &Filter::name);
  if (found == std::end(kFilters)) fail<InputError>("the filter {:?} is not supported", name);
  return found->apply(value, arguments);
}

bool passes_test(std::string_view name, const Value& value, const Arguments& arguments) {
  if (const Test* found = std::ranges::find(kTests, name, &Test::name); found != std::end(kTests)) {
    arguments.bind({});
    return found->passes(value);
  }
  const auto other = [&] { return arguments.bind({{"other"}})[0]; };
  for (const auto& [alias, operation] : kComparisonTests) {
    if (name == alias || name == operation) return compare(operation, value, other());
  }
  if (name == "divisibleby") return calculate("%", value, other()) == 0;
  // Only these are one object wherever they are equal.
  if (name == "sameas" && other().kind() <= ValueKind::Bool)
    return value.kind() == other().kind() && value == other();
  fail<InputError>("the test {:?} is not supported", name);
}

}  // namespace ramet::data::jinja
