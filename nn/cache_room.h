#pragma once

#include <ramet/core/guards.h>

namespace ramet::nn {

/// For a scope on this thread, a `KeyValueCache` that needs memory takes room for at least this many
/// positions. A model makes its caches itself, so whoever knows how long the text will get cannot tell them.
class [[nodiscard]] CacheRoomGuard : ramet::detail::ScopedValue<int64_t> {
 public:
  explicit CacheRoomGuard(int64_t positions);
};

}  // namespace ramet::nn
