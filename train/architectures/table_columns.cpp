#include <ramet/train/architectures/table_columns.h>

namespace ramet::train {
namespace {

/// No option can have this name.
constexpr const char* kColumnsKey = "$columns";

/// For a number without bins of its own: from four deviations below the mean to four above.
std::vector<double> standard_edges() {
  return {-4, -2, -1.25, -0.75, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1.25, 2, 4};
}

}  // namespace

std::optional<Json> with_table_columns(const Json& model, const Preprocessing& fitted) {
  const Json* features = fitted.values.find("features");
  if (features == nullptr) return std::nullopt;
  Json extended = model;
  extended.set(kColumnsKey, *features);
  return extended;
}

std::vector<models::TableColumn> table_columns(const Json& model, int64_t inputs) {
  if (!model.has(kColumnsKey)) return {static_cast<size_t>(inputs), {.edges = standard_edges()}};
  std::vector<models::TableColumn> columns;
  for (const Json& feature : model[kColumnsKey].elements()) {
    if (feature.has("categories")) {
      columns.push_back({.inputs = std::ssize(feature["categories"].elements())});
    } else if (feature.has("buckets")) {
      columns.push_back({.inputs = feature["buckets"].integer()});
    } else {
      columns.push_back({.edges = feature.has("edges") ? feature["edges"].numbers() : standard_edges()});
    }
    if (feature.has("missing_indicator")) columns.emplace_back();
  }
  return columns;
}

}  // namespace ramet::train
