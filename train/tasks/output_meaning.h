#pragma once

#include <ramet/train/experiment/experiment.h>

namespace ramet::train {

/// What a model's outputs stand for, which follows from its loss and its preprocessing.
class OutputMeaning {
 public:
  enum class Kind : uint8_t {
    Classes,  ///< One of several, for each sample or each of its positions.
    YesOrNo,  ///< Each output says whether something holds. A single one counts as two classes.
    Values,
  };

  explicit OutputMeaning(const Experiment& experiment);

  Kind kind() const { return kind_; }
  /// The elements of one sample's output.
  int64_t size() const { return size_; }

  /// One for each class; its number where the data has no name.
  const std::vector<std::string>& class_names() const { return class_names_; }
  /// The predictions of classes in one sample.
  int64_t positions() const { return is_binary() ? 1 : size_ / std::ssize(class_names_); }
  /// Logits, as [positions of all samples, classes].
  Tensor class_scores(const Tensor& outputs) const;
  /// The class at each of those positions, as int64.
  Tensor true_classes(const Tensor& targets) const;

  /// The name of a table's target; else empty.
  const std::string& value_name() const { return value_name_; }
  /// What an output of 1 adds to a value.
  double value_scale() const { return std_; }
  /// Outputs or targets in the data's own unit, as float64 [samples, values].
  Tensor values(const Tensor& standardised) const;

 private:
  bool is_binary() const { return kind_ == Kind::Classes && size_ == 1; }

  Kind kind_ = Kind::Values;
  int64_t size_;
  int64_t class_dim_ = 1;
  std::vector<std::string> class_names_;
  std::string value_name_;
  double mean_ = 0;
  double std_ = 1;
};

}  // namespace ramet::train
