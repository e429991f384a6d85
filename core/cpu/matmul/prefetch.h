#pragma once

#include <cstdint>

namespace ramet::cpu {

/// Asks for the cache lines of `bytes` bytes, and does not wait for them.
[[gnu::always_inline]] inline void prefetch(const void* data, int64_t bytes) {
  constexpr int64_t kCacheLine = 64;
  for (int64_t at = 0; at < bytes; at += kCacheLine) __builtin_prefetch(static_cast<const char*>(data) + at);
}

}  // namespace ramet::cpu
