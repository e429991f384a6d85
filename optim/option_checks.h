#pragma once

#include <ramet/core/check.h>

#include <cmath>

namespace ramet::optim {

/// Checks the options of `owner`. NaN fails every check.
struct OptionChecks {
  std::string_view owner;

  void non_negative(std::string_view name, double value) const {
    RAMET_CHECK(value >= 0 && std::isfinite(value), "{}: {} must be finite and not negative, got {}", owner,
                name, value);
  }
  void below_one(std::string_view name, double value) const {
    RAMET_CHECK(value >= 0 && value < 1, "{}: {} must be in [0, 1), got {}", owner, name, value);
  }
  void up_to_one(std::string_view name, double value) const {
    RAMET_CHECK(value >= 0 && value <= 1, "{}: {} must be in [0, 1], got {}", owner, name, value);
  }
  /// Those that every optimizer has.
  template <class Options>
  void rates(const Options& options) const {
    non_negative("lr", options.lr);
    non_negative("weight_decay", options.weight_decay);
  }
};

}  // namespace ramet::optim
