#pragma once

#include <string>
#include <vector>

namespace ramet::cli {

/// Maps values to positions, and has round values to label.
class Axis {
 public:
  /// From the tick at or below `low` to that at or above `high`.
  static Axis linear(double low, double high);
  /// From 0 to `last`, with ticks at whole numbers.
  static Axis steps(double last);
  /// For a positive `low`, and a `high` of at least 5 times that.
  static Axis logarithmic(double low, double high);

  /// 0 at the start of the axis, 1 at its end.
  double position(double value) const;
  const std::vector<double>& ticks() const { return ticks_; }
  bool is_logarithmic() const { return is_logarithmic_; }

 private:
  Axis(double start, double end, bool is_logarithmic)
      : start_(start), end_(end), is_logarithmic_(is_logarithmic) {}
  void add_multiples(double interval);

  double start_;  // These two are logarithms on a logarithmic axis.
  double end_;
  bool is_logarithmic_;
  std::vector<double> ticks_;
};

/// To `digits` significant digits at most: "0.25", "3e-5", "40k", "1.5M".
std::string compact_number(double value, int digits);

}  // namespace ramet::cli
