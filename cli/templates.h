#pragma once

// First configs for a user's data. Each says on standard error what it decided. Without a path, the config
// trains on synthetic data. An empty `encoding` is worked out.

#include <ramet/train/config/json.h>

#include <optional>

namespace ramet::cli {

using DataPath = std::optional<std::filesystem::path>;

/// Unless `has_header` says so, whether there is a header is worked out.
train::Json table_template(const DataPath& file, const std::optional<std::string>& target, bool has_header,
                           const std::string& encoding);
train::Json image_template(const DataPath& folder);
train::Json text_template(const DataPath& path, const std::string& encoding);

}  // namespace ramet::cli
