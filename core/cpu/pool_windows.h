#pragma once

// Where the windows of pooling lie in channels-last images. Offsets count elements.

#include <ramet/core/kernels/pooling.h>

#include <span>

namespace ramet::cpu {

/// The taps of one output position along one axis.
struct Taps {
  int64_t first;
  int64_t step;
  int64_t count;
  int64_t divisor;
};

/// For each output position. Input positions are `pitch` apart.
inline std::vector<Taps> taps_along(const kernels::PoolAxis& axis, int64_t pitch) {
  std::vector<Taps> taps(axis.output);
  for (int64_t i = 0; i < axis.output; ++i) {
    const kernels::PoolWindow window = axis.window(i);
    taps[i] = {window.first * pitch, axis.dilation * pitch, window.count, window.divisor};
  }
  return taps;
}

/// The other way round: for each input position along an axis, the windows that have it as a tap.
class WindowsOver {
 public:
  struct Window {
    int64_t output;  // Its offset.
    int64_t tap;
    int64_t taps;
    double share;  // Of each tap in an average.
  };
  using Run = std::span<const Window>;

  /// Output positions are `pitch` apart.
  WindowsOver(const kernels::PoolAxis& axis, int64_t pitch) : starts_(axis.input + 2) {
    const std::vector<Taps> all = taps_along(axis, 1);
    // A counting sort by position, which leaves each run's start one place before where it was counted.
    for (const Taps& taps : all) {
      for (int64_t tap = 0; tap < taps.count; ++tap) ++starts_[taps.first + tap * taps.step + 2];
    }
    for (size_t i = 2; i < starts_.size(); ++i) {
      overlap_ = overlap_ || starts_[i] > 1;
      cover_all_ = cover_all_ && starts_[i] > 0;
      starts_[i] += starts_[i - 1];
    }
    windows_.resize(starts_.back());
    for (int64_t output = 0; output < axis.output; ++output) {
      const Taps& taps = all[output];
      for (int64_t tap = 0; tap < taps.count; ++tap) {
        windows_[starts_[taps.first + tap * taps.step + 1]++] = {output * pitch, tap, taps.count,
                                                                 1 / static_cast<double>(taps.divisor)};
      }
    }
  }

  bool overlap() const { return overlap_; }
  bool cover_all() const { return cover_all_; }

  Run operator[](int64_t position) const {
    return {windows_.data() + starts_[position], windows_.data() + starts_[position + 1]};
  }

 private:
  std::vector<size_t> starts_;
  std::vector<Window> windows_;
  bool overlap_ = false;
  bool cover_all_ = true;
};

}  // namespace ramet::cpu
