#pragma once

// Which values of which keys a sweep tries.

#include <ramet/train/config/json.h>

#include <optional>

namespace ramet::train::sweep {

inline constexpr int64_t kMostTrials = 10'000;

struct Interval {
  double low = 0;
  double high = 0;
  bool is_whole = false;
  bool is_logarithmic = false;
};

/// A key with a list of values, or with an interval to draw them from.
struct Axis {
  std::string key;
  Json::Array values = {};
  std::optional<Interval> interval = {};
};

/// Reads "KEY=V1,V2", "KEY=LOW..HIGH" or "KEY=log:LOW..HIGH". A value is JSON, or else a string.
Axis parse_axis(std::string_view text);

/// For each trial, an object with a value for each key. Without a `count` they are the whole grid, whose last
/// key changes fastest. With one they are drawn at random, all different, and a higher count only adds some.
std::vector<Json> choose_trials(const std::vector<Axis>& axes, std::optional<int64_t> count, uint64_t seed);

/// As `--set` would take it.
std::string value_text(const Json& value);
/// "optimizer.lr=0.01 train.batch_size=32"
std::string values_text(const Json& values);

}  // namespace ramet::train::sweep
