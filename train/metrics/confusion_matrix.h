#pragma once

#include <ramet/train/metric.h>

#include <map>

namespace ramet::train {

struct ClassResult {
  std::string name = {};
  int64_t samples = 0;  ///< That are of this class.
  int64_t predicted = 0;
  int64_t correct = 0;

  // Each is 0 where it would divide by 0.
  double precision() const;
  double recall() const;
  double f1() const;
};

class ConfusionMatrix {
 public:
  /// How often each pair of a true class and a predicted one occurred.
  using Counts = std::map<std::pair<int64_t, int64_t>, int64_t>;

  explicit ConfusionMatrix(std::vector<std::string> class_names = {})
      : class_names_(std::move(class_names)) {}

  void add(const MetricInput& rows);
  /// What has been added, as a message for the `add_packed` of another replica.
  std::string pack() const;
  void add_packed(std::string_view message);

  const Counts& counts() const { return counts_; }
  /// Empty unless something was counted.
  std::vector<ClassResult> classes() const;
  /// The names of the "classes", and "counts" of [true class, predicted class, count].
  Json to_json() const;

 private:
  std::vector<std::string> class_names_;
  Counts counts_;
};

}  // namespace ramet::train
