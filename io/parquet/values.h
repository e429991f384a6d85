#pragma once

// Arrow's values as text. A failure is a `parquet::ParquetException`.

#include <arrow/type_fwd.h>

#include <string>
#include <vector>

namespace ramet::io {

enum class ValueKind : uint8_t {
  Number,
  Boolean,
  Text,    ///< Dates, times and UUIDs too.
  Labels,  ///< A list of texts, whole numbers or booleans.
  Nested,
  Bytes,
};
ValueKind kind_of(const arrow::DataType& type);

int64_t units_per_second(arrow::TimeUnit::type unit);

/// A text for each value, which is empty for a null and for NaN. Lists and records become JSON.
std::vector<std::string> cell_texts(const arrow::Array& values, arrow::MemoryPool& pool);
/// Bytes become null.
std::vector<std::string> json_texts(const arrow::Array& values, arrow::MemoryPool& pool);

/// `text` in JSON's quotes.
std::string json_string(const std::string& text);

}  // namespace ramet::io
