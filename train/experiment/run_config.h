#pragma once

// The config of a run as a whole.

#include <ramet/train/config/options.h>

namespace ramet::train {

/// The top-level keys.
Options run_options();

/// Applies the `--set` assignments, checks every key and fills in the defaults.
Json resolve_config(Json config, const std::vector<std::string>& assignments = {});
/// The same for a file and those that it extends.
/// If it `resumes` the run there, a model on the hub keeps the commit that the run began with.
Json load_config(const std::filesystem::path& file, const std::vector<std::string>& assignments = {},
                 bool resumes = false);

/// A JSON Schema (draft 2020-12) of config files.
Json config_schema();
/// The reference page, in Markdown.
std::string config_reference();

}  // namespace ramet::train
