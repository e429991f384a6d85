#pragma once

// Random numbers are counter-based (Philox4x32-10): an element's value is a function of a key and of the
// element's index, so it depends on neither the device nor the number of threads.

#include <ramet/core/guards.h>

#include <array>
#include <cstdint>
#include <string_view>
#include <unordered_map>

namespace ramet {

/// Restarts the process-wide generator, which gives each draw the next key. Its first seed is 0.
void manual_seed(uint64_t seed);

/// Derives an unrelated key from a key and a label.
uint64_t derive_key(uint64_t key, uint64_t label);
uint64_t derive_key(uint64_t key, std::string_view label);

/// Random numbers on the host, the same on every platform (the distributions of <random> are not).
class Generator {
 public:
  explicit Generator(uint64_t key) : key_(key) {}

  uint32_t next_uint32();
  uint64_t next_uint64();
  /// In [0, bound), without bias.
  uint64_t below(uint64_t bound);
  /// In [0, 1).
  double uniform();

 private:
  uint64_t key_;
  uint64_t position_ = 0;
  std::array<uint32_t, 4> block_{};
};

/// The key of each place that may draw, by its address. For modules it is derived from the module's path.
using RandomSites = std::unordered_map<const void*, uint64_t>;

/// Makes this thread's draws independent of how a batch is shared out. A draw's key comes from `seed`,
/// `step`, the innermost `RandomSiteGuard` and the number of draws made there so far. A tensor whose first
/// dimension is a multiple of `samples` is taken to be this thread's part of the global batch, and is indexed
/// accordingly.
class KeyedRandomGuard {
 public:
  struct Options {
    uint64_t seed = 0;
    uint64_t step = 0;
    int64_t first_sample = 0;  ///< Of this part, within the global batch.
    int64_t samples = 0;       ///< In this part.
    const RandomSites* sites = nullptr;
  };

  explicit KeyedRandomGuard(const Options& options);

 private:
  friend class RandomSiteGuard;
  friend struct RandomStream;

  Options options_;
  uint64_t site_key_ = 0;
  std::unordered_map<uint64_t, uint64_t> draws_by_site_;
  detail::ScopedValue<KeyedRandomGuard*> current_;
};

/// Attributes the draws of a scope to `site`, if the current `KeyedRandomGuard` knows it. Calling a child
/// module opens one.
class RandomSiteGuard {
 public:
  explicit RandomSiteGuard(const void* site);
  ~RandomSiteGuard();
  RandomSiteGuard(const RandomSiteGuard&) = delete;
  RandomSiteGuard& operator=(const RandomSiteGuard&) = delete;

 private:
  KeyedRandomGuard* keyed_;
  uint64_t outer_key_ = 0;
};

}  // namespace ramet
