#pragma once

#include <ramet/core/error.h>

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace ramet::train {

/// An `InputError` whose message starts with an `Origin`.
class JsonError : public InputError {
 public:
  using InputError::InputError;
};

/// Where a JSON value was stated.
struct Origin {
  std::string file = {};  ///< Empty for the command line.
  int line = 0;
  std::string path = {};  ///< Such as "model.layers[2].bias"; empty for the whole document.
  int precedence = 0;     ///< Higher for a source that overrides another.

  Origin member(std::string_view key) const;
  Origin element(size_t index) const;
  /// "net.json:7: model.layers[2].bias", or "--set optimizer.lr".
  std::string str() const;
  /// Throws a `JsonError`.
  [[noreturn]] void reject(std::string_view problem) const;
};

/// A JSON value that remembers its origin, so that whoever finds fault with it can say where it stands.
/// Reading it as the wrong kind is a `JsonError`. Objects keep their order.
class Json {
 public:
  enum class Kind : uint8_t { Null, Bool, Integer, Real, String, Array, Object };
  struct Member;
  using Array = std::vector<Json>;
  using Object = std::vector<Member>;

  Json(std::nullptr_t = nullptr);
  template <std::integral T>
  Json(T value) : Json(std::same_as<T, bool> ? Kind::Bool : Kind::Integer, static_cast<int64_t>(value)) {}
  Json(double value);
  Json(std::string value);
  Json(std::string_view value);
  Json(const char* value);
  Json(Array elements);
  Json(Object members);
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  /// An array of anything that converts to `Json`.
  template <class Range>
  static Json array_of(const Range& values) {
    return Array(values.begin(), values.end());
  }

  /// Also takes comments and trailing commas. A syntax error is a plain `InputError` with the line and
  /// the column; a repeated key is a `JsonError`.
  static Json parse(std::string_view text, const Origin& origin = {});
  /// Parses a file in UTF-8, UTF-16 or Windows-1252.
  static Json load(const std::filesystem::path& file, int precedence = 0);
  /// On one line. Numbers read back to the same bits; those that are not finite become null.
  std::string dump() const;
  /// Indented, with a final line break.
  std::string pretty() const;

  Kind kind() const { return kind_; }
  bool is_null() const { return kind_ == Kind::Null; }
  bool is_number() const { return kind_ == Kind::Integer || kind_ == Kind::Real; }
  bool is_string() const { return kind_ == Kind::String; }
  bool is_array() const { return kind_ == Kind::Array; }
  bool is_object() const { return kind_ == Kind::Object; }

  bool boolean() const;
  /// Takes 1e3 and 2.0, but not 2.5.
  int64_t integer() const;
  double number() const;
  const std::string& string() const;
  const Array& elements() const;
  Array& elements();
  const Object& members() const;
  Object& members();
  /// The elements of an array; a lone value counts as an array of one.
  Array as_list() const;
  std::vector<int64_t> integers() const;
  std::vector<double> numbers() const;
  std::vector<std::string> strings() const;

  /// Null when the object lacks the key.
  const Json* find(std::string_view key) const;
  Json* find(std::string_view key);
  bool has(std::string_view key) const { return find(key) != nullptr; }
  const Json& operator[](std::string_view key) const;
  Json& operator[](std::string_view key);
  /// Adds or replaces a member.
  Json& set(std::string_view key, Json value);
  void erase(std::string_view key);

  const Origin& origin() const { return origin_; }
  /// Moves this value, and all that it holds, to `origin`.
  Json& relocate(const Origin& origin);
  /// A copy of `replacement` that stands where this value does.
  Json replaced_by(Json replacement) const;
  [[noreturn]] void reject(std::string_view problem) const { origin_.reject(problem); }
  /// Rejects it with "expected <expectation>, found <this value>".
  [[noreturn]] void reject_as_not(std::string_view expectation) const;

  /// Ignores origins and the order of keys; 1 equals 1.0.
  friend bool operator==(const Json& a, const Json& b);

 private:
  Json(Kind kind, int64_t integer);

  Kind kind_ = Kind::Null;
  int64_t integer_ = 0;
  double real_ = 0;
  std::string string_;
  Array elements_;
  Object members_;
  Origin origin_;
};

struct Json::Member {
  std::string key;
  Json value;
};

/// Runs `action`, and blames `cause` for an error that does not name a place yet.
template <class Action>
auto blame(const Json& cause, const Action& action, const std::string& context = {}) {
  try {
    return action();
  } catch (const JsonError&) {
    throw;
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const Error& error) {
    cause.reject(context + error.what());
  }
}

/// One line for each place where the two differ, such as "model.layers[1].p was 0.1, is now 0.2".
std::vector<std::string> differences(const Json& before, const Json& after, const std::string& path);

}  // namespace ramet::train
