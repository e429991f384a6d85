#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace ramet::cli {

/// Values over steps, in bounded memory: as they grow many, neighbours are merged.
class Curve {
 public:
  /// The mean of `count` consecutive values and of their steps, and the range that they span.
  struct Point {
    double step = 0;
    double value = 0;
    double low = 0;
    double high = 0;
    int64_t count = 1;

    void merge(const Point& other) {
      count += other.count;
      const double share = static_cast<double>(other.count) / static_cast<double>(count);
      step += (other.step - step) * share;
      value += (other.value - value) * share;
      low = std::min(low, other.low);
      high = std::max(high, other.high);
    }
  };

  static constexpr size_t kMostPoints = 512;

  void add(double step, double value) {
    if (points_.size() == kMostPoints && points_.back().count == values_per_point_) halve();
    const Point point{step, value, value, value};
    if (points_.empty() || points_.back().count == values_per_point_) {
      points_.push_back(point);
    } else {
      points_.back().merge(point);
    }
    last_ = point;
  }

  const std::vector<Point>& points() const { return points_; }
  /// As it was added.
  const Point& last() const { return last_; }
  bool is_merged() const { return values_per_point_ > 1; }

 private:
  void halve() {
    for (size_t i = 0; i < kMostPoints / 2; ++i) {
      points_[i] = points_[2 * i];
      points_[i].merge(points_[2 * i + 1]);
    }
    points_.resize(kMostPoints / 2);
    values_per_point_ *= 2;
  }

  std::vector<Point> points_;
  Point last_;
  int64_t values_per_point_ = 1;
};

}  // namespace ramet::cli
