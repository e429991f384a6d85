#pragma once

// How well scores put the positive rows before the negative ones.

#include <span>
#include <vector>

namespace ramet::train {

struct Ranked {
  double score;
  bool is_positive;
};

/// How many rows of each kind reach some score.
struct Threshold {
  double positives = 0;
  double negatives = 0;
};

/// One for each distinct score, from the highest down, after one that no row reaches.
std::vector<Threshold> thresholds_of(std::vector<Ranked> rows);

// Each is NaN where it would divide by 0.
double area_under_roc(std::span<const Threshold> thresholds);
double average_precision(std::span<const Threshold> thresholds);

}  // namespace ramet::train
