#pragma once

// Results that are slow to compute, kept as files in $RAMET_CACHE, else in ramet/ under $XDG_CACHE_HOME or
// ~/.cache. Any of them may be deleted at any time.

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace ramet::io {

struct CacheEntry {
  std::string_view bytes = {};  ///< Mapped into memory, and aligned for any type.
  std::string checksum = {};
  std::shared_ptr<const void> owner = {};  ///< Keeps `bytes` alive.
};

using Append = std::function<void(std::string_view bytes)>;

/// The entry `name`, which `make` writes unless it is there and intact. So the name must cover all that the
/// content depends on. If the cache cannot be written to, a temporary file serves for this call.
CacheEntry cached(const std::string& name, const std::function<void(const Append&)>& make);

/// What `make` writes, for this process alone. Beyond a few megabytes it lies in a temporary file that has no
/// name, and so costs no heap.
CacheEntry spooled(const std::function<void(const Append&)>& make);

}  // namespace ramet::io
