#pragma once

// Puts a config together from its sources, before anything is checked, and finds the paths in one.

#include <ramet/train/config/json.h>

namespace ramet::train {

/// The file on top of those that it `extends`. Objects merge key by key; all else replaces.
Json read_with_bases(const std::filesystem::path& file);

/// `text` as JSON, or else as a string.
Json parse_value(std::string_view text, const Origin& place);

/// Applies one "KEY=VALUE" of `--set`. KEY is dotted, and indexes a list with "layers.2" or "layers[2]".
/// VALUE is JSON, or else a string.
void apply_override(Json& config, std::string_view assignment);

/// Appends each string in a part of a config, since any may be a path.
void list_paths(const Json& value, std::vector<std::filesystem::path>& paths);

}  // namespace ramet::train
