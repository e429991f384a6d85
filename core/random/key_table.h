#pragma once

#include <ramet/core/guards.h>
#include <ramet/core/tensor.h>

namespace ramet {

/// Lets a CUDA graph draw anew in each step: its kernels read their random keys from here.
class KeyTable {
 public:
  /// While it lives, this thread's keyed draws take places in the table, and any other draw is an error.
  class [[nodiscard]] Guard : detail::ScopedValue<KeyTable*> {
   public:
    explicit Guard(KeyTable& table);
  };

  explicit KeyTable(Device device);

  /// Sends the keys that a `KeyedRandomGuard` gives these draws in `step`.
  void fill(uint64_t seed, uint64_t step);

 private:
  friend struct RandomStream;

  struct Draw {
    uint64_t site_key;
    uint64_t number;  // Among those of its site.
  };

  const uint64_t* add(Draw draw);

  Tensor keys_;
  std::vector<Draw> draws_;
};

}  // namespace ramet
