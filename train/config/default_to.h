#pragma once

#include <ramet/train/config/json.h>

namespace ramet::train {

/// Sets `section.key`, unless it is stated or `value` is null.
inline void default_to(const Json& value, Json& section, std::string_view key) {
  if (section.is_object() && !value.is_null() && (!section.has(key) || section[key].is_null()))
    section.set(key, value);
}

}  // namespace ramet::train
