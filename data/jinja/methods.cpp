// The methods of strings, lists, dicts and loops, and the global functions.

#include <ramet/core/check.h>
#include <ramet/data/jinja/budget.h>
#include <ramet/data/jinja/operations.h>

#include <algorithm>

namespace ramet::data::jinja {
namespace {

struct Method {
  std::string_view name;
  Value (*call)(const Value& self, const Arguments& arguments);
};

Value list_of(const Value& whole, const Parts& parts) {
  List list;
  for (const std::string_view part : parts) list.emplace_back(whole.text().copy_of(part));
  return Value::list(std::move(list));
}

template <Side side>
Value strip_method(const Value& self, const Arguments& arguments) {
  return self.text().copy_of(
      strip(self.string(), side, optional_string(arguments.bind({{"chars", nullptr}})[0])));
}

template <Side from>
Value split_method(const Value& self, const Arguments& arguments) {
  const List given = arguments.bind({{"sep", nullptr}, {"maxsplit", -1}});
  return list_of(self, (from == Side::Start ? split : split_from_end)(
                           self.string(), optional_string(given[0]), given[1].integer()));
}

template <Case wanted>
Value case_method(const Value& self, const Arguments& arguments) {
  arguments.bind({});
  return change_case(self.text(), wanted);
}

bool has_affix(const Value& self, Side side, const Value& affix) {
  spend_on_bytes(affix.text().size());
  return side == Side::Start ? self.string().starts_with(affix.string())
                             : self.string().ends_with(affix.string());
}

template <Side side>
Value affix_method(const Value& self, const Arguments& arguments) {
  const Value given = arguments.bind({{"affix"}})[0];
  return std::ranges::any_of(given.kind() == ValueKind::Tuple ? given.iterate() : List{given},
                             [&](const Value& affix) { return has_affix(self, side, affix); });
}

template <Side side>
Value remove_method(const Value& self, const Arguments& arguments) {
  const Value affix = arguments.bind({{"affix"}})[0];
  if (!has_affix(self, side, affix)) return self;
  const size_t size = affix.text().size();
  return self.text().copy_of(self.string().substr(side == Side::Start ? size : 0, self.text().size() - size));
}

template <Side from>
Value find_method(const Value& self, const Arguments& arguments) {
  const Value wanted = arguments.bind({{"sub"}})[0];
  if (!wanted.is_true()) return from == Side::Start ? wanted.length() : self.length();
  const Parts sides = (from == Side::Start ? split : split_from_end)(self.string(), wanted.string(), 1);
  return sides.size() == 1 ? -1 : Value(sides.front()).length();
}

constexpr Method kStringMethods[] = {
    {"strip", strip_method<Side::Both>},
    {"lstrip", strip_method<Side::Start>},
    {"rstrip", strip_method<Side::End>},
    {"split", split_method<Side::Start>},
    {"rsplit", split_method<Side::End>},
    {"startswith", affix_method<Side::Start>},
    {"endswith", affix_method<Side::End>},
    {"removeprefix", remove_method<Side::Start>},
    {"removesuffix", remove_method<Side::End>},
    {"find", find_method<Side::Start>},
    {"rfind", find_method<Side::End>},
    {"lower", case_method<Case::Lower>},
    {"upper", case_method<Case::Upper>},
    {"capitalize", case_method<Case::Capitalized>},
    {"title", case_method<Case::Title>},
    {"splitlines",
     [](const Value& self, const Arguments& arguments) {
       return list_of(self, split_lines(self.string(), arguments.bind({{"keepends", false}})[0].is_true()));
     }},
    {"replace",
     [](const Value& self, const Arguments& arguments) -> Value {
       const List given = arguments.bind({{"old"}, {"new"}, {"count", -1}});
       return replace(self.text(), given[0].string(), given[1].text(), given[2].integer());
     }},
    {"count",
     [](const Value& self, const Arguments& arguments) -> Value {
       const Value wanted = arguments.bind({{"sub"}})[0];
       return wanted.string().empty() ? self.length() + 1
                                      : std::ssize(split(self.string(), wanted.string())) - 1;
     }},
    {"join", [](const Value& self, const Arguments& arguments) -> Value {
       Text text;
       const List parts = arguments.bind({{"iterable"}})[0].iterate();
       for (size_t i = 0; i < parts.size(); ++i)
         (i > 0 ? text.append(self.text()) : text).append(parts[i].text());
       return text;
     }}};

constexpr Method kListMethods[] = {
    {"count",
     [](const Value& self, const Arguments& arguments) -> Value {
       return std::ranges::count(self.elements(), arguments.bind({{"value"}})[0]);
     }},
    {"index", [](const Value& self, const Arguments& arguments) -> Value {
       const auto found = std::ranges::find(self.elements(), arguments.bind({{"value"}})[0]);
       if (found == self.elements().end()) fail<InputError>("the value is not in the list");
       return found - self.elements().begin();
     }}};

constexpr Method kDictMethods[] = {
    {"items",
     [](const Value& self, const Arguments&) { return Value::list(items_of(self), ValueKind::View); }},
    {"keys",
     [](const Value& self, const Arguments&) { return Value::list(self.iterate(), ValueKind::View); }},
    {"values",
     [](const Value& self, const Arguments&) {
       List values;
       for (const auto& member : self.members()) values.push_back(member.second);
       return Value::list(std::move(values), ValueKind::View);
     }},
    {"copy", [](const Value& self, const Arguments&) { return self; }},
    {"get", [](const Value& self, const Arguments& arguments) {
       const List given = arguments.bind({{"key"}, {"default", nullptr}});
       const Value* found = self.find(given[0]);
       return found != nullptr ? *found : given[1];
     }}};

constexpr Method kLoopMethods[] = {
    {"cycle", [](const Value& self, const Arguments& arguments) {
       if (arguments.positional.empty()) fail<InputError>("there is nothing to cycle through");
       return arguments.positional[self.loop_state().index % arguments.positional.size()];
     }}};

struct Type {
  std::span<const Method> methods;
  /// The others that Python has, with a space on each side. Transformers forbids those that change a value.
  std::string_view lacking;
};

Type type_of(const Value& object) {
  if (object.is_string()) {
    return {
        kStringMethods,
        " casefold center encode expandtabs format format_map index isalnum isalpha isascii isdecimal "
        "isdigit "
        "isidentifier islower isnumeric isprintable isspace istitle isupper ljust maketrans partition rindex "
        "rjust rpartition swapcase translate zfill "};
  }
  if (object.is_list()) return {kListMethods, " copy "};
  if (object.is_dict()) return {kDictMethods, " fromkeys "};
  return object.kind() == ValueKind::Loop ? Type{kLoopMethods, " changed "} : Type{};
}

Value refusing(std::string_view what, std::string_view name) {
  return Value::function([message = fmt::format("the {} {:?} is not supported", what, name)](
                             const Arguments&) -> Value { throw InputError(message); });
}

Value make_range(const Arguments& arguments) {
  constexpr size_t kLongestRange = 100'000;
  const List given = arguments.bind({{"start"}, {"stop", nullptr}, {"step", 1}});
  const bool has_start = !given[1].is_none();
  const int64_t stop = given[has_start ? 1 : 0].integer();
  const int64_t step = given[2].integer();
  if (step == 0) fail<InputError>("the step of a range is 0");
  List numbers;
  for (int64_t i = has_start ? given[0].integer() : 0; step > 0 ? i < stop : i > stop;) {
    if (numbers.size() == kLongestRange)
      fail<InputError>("a range has more than {} numbers, which is the limit",
                       fmt::group_digits(kLongestRange));
    numbers.emplace_back(i);
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return Value::list(std::move(numbers), ValueKind::Range);
}

Value make_dict(const Arguments& arguments) {
  Members members;
  const Value start = Arguments{arguments.positional}.bind({{"items", Value()}})[0];
  if (start.is_dict()) members = start.members();
  for (const Value& pair : start.is_dict() ? List() : start.iterate()) {
    if (pair.elements().size() != 2) pair.reject_as_not("a pair");
    set_member(members, pair.elements()[0], pair.elements()[1]);
  }
  for (const auto& [name, value] : arguments.named) set_member(members, name, value);
  return Value::dict(std::move(members));
}

Value make_namespace(const Arguments& arguments) {
  const Value start = make_dict(arguments);
  Value made = Value::new_namespace();
  for (const auto& [key, value] : start.members()) made.assign(key, value);
  return made;
}

}  // namespace

std::optional<Value> method(const Value& object, std::string_view name) {
  const Type type = type_of(object);
  if (const auto found = std::ranges::find(type.methods, name, &Method::name); found != type.methods.end())
    return Value::function(
        [object, call = found->call](const Arguments& given) { return call(object, given); });
  if (find(type.lacking, fmt::format(" {} ", name.substr(0, type.lacking.size()))) == std::string_view::npos)
    return std::nullopt;
  return refusing("method", name);
}

Value global(std::string_view name) {
  if (name == "range") return Value::function(make_range);
  if (name == "dict") return Value::function(make_dict);
  if (name == "namespace") return Value::function(make_namespace);
  if (name == "cycler" || name == "joiner" || name == "lipsum") return refusing("function", name);
  return Value::undefined(name);
}

List items_of(const Value& dict) {
  List items;
  for (const auto& [key, value] : dict.members())
    items.push_back(Value::list({key, value}, ValueKind::Tuple));
  return items;
}

std::optional<std::string_view> optional_string(const Value& value) {
  return value.is_none() ? std::nullopt : std::optional(value.string());
}

}  // namespace ramet::data::jinja
