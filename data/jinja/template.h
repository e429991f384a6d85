#pragma once

// Jinja as Transformers sets it up for chat templates: with `trim_blocks`, `lstrip_blocks`, loop controls,
// its own `tojson` and the tag `generation`. A template can reach nothing but its variables.

#include <ramet/data/jinja/budget.h>
#include <ramet/data/jinja/value.h>

namespace ramet::data::jinja {

inline constexpr size_t kLargestTemplate = size_t{1} << 20;

struct Node;

/// Later ones hide earlier ones of the same name.
using Variables = std::vector<std::pair<std::string_view, Value>>;

/// Copies are cheap, and threads may share one. Each error is an `InputError` with `name` and the line.
class Template {
 public:
  Template(std::string_view source, std::string name);

  Text render(const Variables& variables, int64_t most_steps = kMostSteps) const;

 private:
  std::string name_;
  std::shared_ptr<const Node> root_;
};

}  // namespace ramet::data::jinja
