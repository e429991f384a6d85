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

 private:
  friend struct RandomStream;

  RandomStream next(const Tensor& out);

  std::vector<RandomStream>& draws_;
  Mode mode_;
  size_t replayed_ = 0;
  RandomTapeGuard* outer_;
  detail::ScopedValue<RandomTapeGuard*> current_;
};

}  // namespace ramet
