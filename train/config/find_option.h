#pragma once

#include <ramet/train/config/options.h>

#include <algorithm>
#include <string_view>

namespace ramet::train {

/// Null if none has that name.
inline const Option* find_option(const Options& options, std::string_view name) {
  const auto found = std::ranges::find(options, name, &Option::name);
  return found == options.end() ? nullptr : &*found;
}

}  // namespace ramet::train
