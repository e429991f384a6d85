#pragma once

#include <ramet/train/tasks/output_meaning.h>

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

struct ValueErrors {
  double mean_absolute = 0;
  double root_mean_square = 0;
};

/// How a model did beyond its loss: class by class, or in the unit of its targets. A language model's tokens
/// are not broken down.
class Breakdown {
 public:
  /// How often each pair of a true class and a predicted one occurred.
  using Confusions = std::map<std::pair<int64_t, int64_t>, int64_t>;

  explicit Breakdown(const Experiment& experiment);

  /// A model of tokens has too many outputs to hold at once, and `add` would not look at them.
  bool needs_outputs() const { return !predicts_tokens_; }
  void add(const Tensor& outputs, const Tensor& targets);
  /// What has been added, as a message for the `add_packed` of another replica.
  std::string pack() const;
  void add_packed(std::string_view message);

  int64_t samples() const { return samples_; }
  const Confusions& confusions() const { return confusions_; }
  /// Empty unless there are confusions.
  std::vector<ClassResult> classes() const;
  std::optional<ValueErrors> value_errors() const;
  /// The names of the "classes", and "counts" of [true class, predicted class, count].
  Json confusions_json() const;

 private:
  void add_classes(const Tensor& outputs, const Tensor& targets);

  OutputMeaning meaning_;
  bool predicts_tokens_;
  std::optional<int64_t> ignored_label_;
  int64_t samples_ = 0;
  Confusions confusions_;
  double absolute_errors_ = 0;
  double squared_errors_ = 0;
};

}  // namespace ramet::train
