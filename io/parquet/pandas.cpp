#include <ramet/io/parquet/pandas.h>
#include <ramet/io/text/json_limits.h>

#include <nlohmann/json.hpp>

namespace ramet::io {

PandasNotes PandasNotes::parse(const std::string& json) try {
  if (exceeded_limit(json, {.bytes = size_t{32} << 20, .values = 1'000'000})) return {};
  const nlohmann::json frame = nlohmann::json::parse(json);
  PandasNotes notes;
  for (const nlohmann::json& level : frame.at("index_columns")) {
    if (level.is_string()) {
      // pyarrow and fastparquet make up these names.
      const auto& name = level.get_ref<const std::string&>();
      notes.index.emplace_back(name, !name.starts_with("__index_level_") && name != "index");
    } else if (level.at("name").is_string()) {
      notes.named_range = {level.at("name"), level.at("start"), level.at("step")};
    }
  }
  for (const nlohmann::json& column : frame.at("columns")) {
    const nlohmann::json& details = column.at("metadata");
    if (details.contains("timezone") && details["timezone"].is_string() && column.at("name").is_string())
      notes.time_zones[column["name"]] = details["timezone"];
  }
  return notes;
} catch (const nlohmann::json::exception&) {
  return {};
}

}  // namespace ramet::io
