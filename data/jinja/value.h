#pragma once

// The values of a template, which behave as Python's do. Using one wrongly is an `InputError`.

#include <ramet/data/jinja/text.h>

#include <concepts>
#include <functional>
#include <memory>

namespace ramet::data::jinja {

enum class ValueKind : uint8_t {
  Undefined,
  None,
  Bool,
  Integer,
  Real,
  String,
  List,
  Tuple,
  Range,
  View,       ///< The keys, values or items of a dict.
  Generator,  ///< What a filter such as `map` gives. It has no length, and can be read once.
  Dict,
  // No other value may hold these, so there are no cycles, and none outlives its scope.
  Namespace,
  Loop,
  Function,
};

class Value;
struct Arguments;
struct Loop;
using List = std::vector<Value>;
/// In the order in which they were added.
using Members = std::vector<std::pair<Value, Value>>;
using Function = std::function<Value(const Arguments&)>;

/// Copies are cheap. Only a namespace can be changed.
class Value {
 public:
  using Kind = ValueKind;

  Value() = default;
  Value(std::nullptr_t) : kind_(Kind::None) {}
  template <std::integral T>
  Value(T number)
      : kind_(std::same_as<T, bool> ? Kind::Bool : Kind::Integer), integer_(static_cast<int64_t>(number)) {}
  Value(double number) : kind_(Kind::Real), real_(number) {}
  Value(Text text);
  Value(std::string_view text) : Value(Text(text)) {}
  Value(const char* text) : Value(Text(text)) {}

  /// `name` is what was asked for, for the message if it is used.
  static Value undefined(std::string_view name);
  /// An integer beyond 64 bits, which prints as `digits` and computes as `rounded`.
  static Value long_integer(double rounded, std::string_view digits);
  /// A string that the filter `safe` has marked.
  static Value markup(Text text);
  static Value list(List elements, Kind kind = Kind::List);
  /// The keys differ. What a loop writes while it is at a dict has that dict's `turn` in its `Origin`.
  static Value dict(Members members, uint16_t turn = 0);
  static Value new_namespace();
  static Value loop(std::shared_ptr<Loop> state);
  static Value function(Function body);

  Kind kind() const { return kind_; }
  bool is_defined() const { return kind_ != Kind::Undefined; }
  bool is_none() const { return kind_ == Kind::None; }
  /// In Python a bool is an integer.
  bool is_integer() const { return kind_ == Kind::Bool || kind_ == Kind::Integer; }
  bool is_number() const { return is_integer() || kind_ == Kind::Real; }
  bool is_string() const { return kind_ == Kind::String; }
  bool is_markup() const { return is_string() && integer_ != 0; }
  bool is_list() const { return kind_ == Kind::List || kind_ == Kind::Tuple; }
  bool has_elements() const { return kind_ >= Kind::List && kind_ <= Kind::Generator; }
  bool is_dict() const { return kind_ == Kind::Dict; }
  /// As Python's `bool` has it.
  bool is_true() const;

  int64_t integer() const;
  double number() const;
  /// Of a long integer; else empty.
  std::string_view digits() const;
  const Text& text() const;
  std::string_view string() const { return text().view(); }
  const List& elements() const;
  /// Of a dict or a namespace.
  const Members& members() const;
  uint16_t turn() const { return is_dict() ? static_cast<uint16_t>(integer_) : 0; }
  Loop& loop_state() const;

  /// A member of a dict or a namespace; null if there is none.
  const Value* find(const Value& key) const;
  const Value* find_name(std::string_view key) const;
  /// Changes a namespace.
  void assign(const Value& key, const Value& value) const;
  Value call(const Arguments& arguments) const;
  /// What a loop over it goes through.
  List iterate() const;
  int64_t length() const;

  /// Such as "a string", or "\"name\", which is undefined".
  std::string description() const;
  /// Throws "expected <expectation>, found <description>".
  [[noreturn]] void reject_as_not(std::string_view expectation) const;

  friend bool operator==(const Value& a, const Value& b);

 private:
  Value(Kind kind, std::shared_ptr<void> data);
  void hold(const Value& inner);

  Kind kind_ = Kind::Undefined;
  uint8_t depth_ = 0;
  int64_t integer_ = 0;
  double real_ = 0;
  std::shared_ptr<void> data_;
};

/// Python's `<`.
bool is_less(const Value& a, const Value& b);
/// Adds or replaces a member.
void set_member(Members& members, const Value& key, const Value& value);

/// The variable `loop`. Its filter may read what the body changes, so items are taken only when needed.
struct Loop {
  List items = {};
  size_t index = 0;
  /// Appends the next item, or returns false.
  std::function<bool()> take = {};

  bool has(size_t place);
};

struct Arguments {
  struct Parameter {
    std::string_view name;
    std::optional<Value> fallback = {};
  };

  List positional = {};
  std::vector<std::pair<std::string_view, Value>> named = {};

  /// A value for each parameter.
  List bind(std::span<const Parameter> parameters) const;
  List bind(std::initializer_list<Parameter> parameters) const {
    return bind(std::span(parameters.begin(), parameters.size()));
  }
};

}  // namespace ramet::data::jinja
