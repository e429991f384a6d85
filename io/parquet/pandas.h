#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ramet::io {

/// What pandas notes of a frame in a Parquet file.
struct PandasNotes {
  /// An index that counts, which the file does not store.
  struct Range {
    std::string name;
    int64_t start;
    int64_t step;
  };

  /// It has no notes if `json` is anything else than pandas writes.
  static PandasNotes parse(const std::string& json);

  /// The file's columns that are the index, with whether the user gave each its name.
  std::vector<std::pair<std::string, bool>> index = {};
  std::optional<Range> named_range = {};
  /// By column.
  std::map<std::string, std::string> time_zones = {};
};

}  // namespace ramet::io
