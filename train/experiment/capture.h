#pragma once

#include <ramet/train/config/json.h>

#include <optional>

namespace ramet::train {

/// The first model or layer type in a part of a config that has not promised to be `capturable`, as "layer
/// type snake".
std::optional<std::string> uncapturable_type_in(const Json& section);

}  // namespace ramet::train
