#pragma once

#include <ramet/core/guards.h>
#include <ramet/core/kernels/random.h>

namespace ramet {

/// While it lives, this thread's draws are noted in `draws`, or repeat those that were noted there. Repeating
/// advances no generator.
class RandomTapeGuard {
 public:
  enum class Mode : uint8_t { Record, Replay };

  RandomTapeGuard(std::vector<RandomStream>& draws, Mode mode);
  /// Records, and makes a draw on `meta` count as one on `device`.
  RandomTapeGuard(std::vector<RandomStream>& draws, Device device);

 private:
  friend struct RandomStream;

  RandomStream next(const Dims& sizes, Device device);

  std::vector<RandomStream>& draws_;
  Mode mode_;
  Device for_meta_ = kMeta;
  size_t replayed_ = 0;
  RandomTapeGuard* outer_;
  detail::ScopedValue<RandomTapeGuard*> current_;
};

}  // namespace ramet
