#pragma once

// The figures that a run logs and stores.

#include <ramet/train/metric.h>

namespace ramet::train {

/// Over some batches.
struct Scores {
  struct Entry {
    std::string name;
    double value;
  };

  double loss = 0;
  int64_t samples = 0;
  /// The task's means, and then the metrics. One that the data does not define is NaN.
  std::vector<Entry> others = {};

  /// "loss", or one of the others.
  std::optional<double> find(std::string_view name) const;
  Scores without(std::string_view name) const;
  Json to_json() const;
  static Scores from_json(const Json& json);
};

/// Rejects a name that the log or `eval` uses for something else.
void check_score_name(const std::string& name);

/// The score that decides on the best checkpoint and on early stopping.
struct Monitor {
  /// Empty stands for the accuracy where there is one, and else for the loss.
  std::string name = {};
  Direction direction = Direction::LowerIsBetter;
  /// The metric's options, if it has any. Scores under other options do not compare.
  std::string options = {};

  std::string name_in(const Scores& scores) const;
  /// The score, negated if lower is better. A missing or undefined one is -infinity.
  double merit(const Scores& scores) const;
  /// The loss breaks a tie.
  bool prefers(const Scores& a, const Scores& b) const;

  friend bool operator==(const Monitor&, const Monitor&) = default;
};

/// A warning for each score that is NaN.
std::vector<std::string> undefined_scores(const Scores& scores, const Monitor& monitor = {});

/// The sums behind `Scores`.
struct ScoreSums {
  struct Entry {
    std::string name;
    std::vector<double> sums;
  };

  double loss = 0;
  double loss_weight = 0;
  /// Each has a sum and a count.
  std::vector<Entry> means = {};
  /// Of the metrics.
  std::vector<Entry> terms = {};
  int64_t samples = 0;
  int64_t batches = 0;
  /// The batches before the first whose loss was not finite.
  int64_t finite_batches = 0;

  double mean_loss() const { return loss_weight > 0 ? loss / loss_weight : 0; }
  Json to_json() const;
  static ScoreSums from_json(const Json& json);
};

inline constexpr const char* kAccuracy = "accuracy";

}  // namespace ramet::train
