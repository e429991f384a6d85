#pragma once

// Declarations of what a config may hold. Checking, defaults, the JSON Schema and the reference page all
// come from them.

#include <ramet/train/config/json.h>

#include <limits>
#include <memory>
#include <optional>

namespace ramet::train {

struct Option;
using Options = std::vector<Option>;

struct SchemaContext {
  /// The schema's "$defs", which types add to.
  Json* definitions = nullptr;
  /// False where a base config may supply what is required.
  bool complete = true;
};

/// The values that an option takes.
class ValueType {
 public:
  virtual ~ValueType() = default;

  /// Whether `value` is of the right kind of JSON, whatever it holds.
  virtual bool fits_kind(const Json& value) const = 0;
  /// Checks `value`, and returns it with defaults filled in and paths made absolute.
  virtual Json resolve(const Json& value) const = 0;
  virtual Json json_schema(const SchemaContext& context) const = 0;
  /// Completes "expected ...", as in "an integer >= 1".
  virtual std::string description() const = 0;
  /// The options inside such a value, which the reference page lists with it.
  virtual const Options* nested_options() const { return nullptr; }
  /// Those inside one resolved value, which may depend on its "type".
  virtual const Options* options_of(const Json& /*value*/) const { return nested_options(); }
};
using ValueTypePtr = std::shared_ptr<const ValueType>;

/// In place of a default: the key must be given.
inline constexpr std::nullopt_t kRequired = std::nullopt;
/// In place of a default: the key is absent unless it is given.
inline constexpr std::nullptr_t kUnset = nullptr;

/// What `--resume` does when an option's value is not the one in the checkpoint.
enum class OnResume : uint8_t {
  Inherit,   ///< As for the section that holds the option.
  Refuse,    ///< The change would make it another run.
  Warn,      ///< The run goes on differently.
  KeepType,  ///< It refuses another "type", and warns of any other change.
  Accept,    ///< The change has no bearing on the weights.
  /// A path may change, since what it leads to is compared by content. Another number is refused.
  CompareContent,
};

struct Option {
  std::string name;
  ValueTypePtr type;
  std::optional<Json> default_value;
  std::string help;
  /// An option that cannot stand beside this one. Of the two, an inherited one gives way.
  std::string excludes = {};
  OnResume on_resume = OnResume::Inherit;
  /// For an option of a model or a layer: whether a trained model gives the same outputs whatever its value,
  /// so that a warm start may change it without a warning. If unset, that holds for names such as `*dropout`.
  std::optional<bool> training_only = {};
};

Options operator+(Options first, const Options& second);

struct Range {
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
  bool min_excluded = false;
  bool max_excluded = false;
};
inline constexpr Range kAtLeastZero{.min = 0};
inline constexpr Range kAtLeastOne{.min = 1};
inline constexpr Range kAboveZero{.min = 0, .min_excluded = true};
inline constexpr Range kZeroToOne{.min = 0, .max = 1};

struct ListLength {
  size_t min = 0;
  size_t max = std::numeric_limits<size_t>::max();
};

namespace value {

ValueTypePtr boolean();
ValueTypePtr integer(Range range = {});
ValueTypePtr number(Range range = {});
/// Not empty.
ValueTypePtr string();
ValueTypePtr choice(std::vector<std::string> names);
/// Relative to the file that states it.
ValueTypePtr input_path();
ValueTypePtr list(ValueTypePtr element, ListLength length = {});
/// A null member counts as absent.
ValueTypePtr object(Options options);
/// Two types of different JSON kinds.
ValueTypePtr either(ValueTypePtr first, ValueTypePtr second);
ValueTypePtr one_or_list(const ValueTypePtr& element, ListLength length = {});

}  // namespace value

/// "did you mean ...? The <noun> are ...", for a name that is not among `known`.
std::string suggestion(std::string_view name, const std::vector<std::string>& known, std::string_view noun);

}  // namespace ramet::train
