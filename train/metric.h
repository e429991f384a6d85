#pragma once

// What a model's outputs stand for, and the metrics that judge them.

#include <ramet/core/tensor.h>
#include <ramet/train/config/registry.h>

namespace ramet::train {

/// One of the tensors that a model gives. Metrics, `predict` and the ONNX export go by it.
struct Output {
  enum class Kind : uint8_t {
    Values,
    Classes,  ///< Logits of one class among several, for each sample or each of its positions.
    YesOrNo,  ///< Each logit says whether something holds. A lone one is taken for two `Classes`.
  };

  std::string name = "output";
  Kind kind = Kind::Values;
  /// The batch field that has the truth; empty if there is none.
  std::string target = "targets";
  /// A class without a name goes by its number.
  std::vector<std::string> class_names = {};
  /// The dimension of a batch that runs over the classes, or over the questions of `YesOrNo`.
  int64_t class_dim = -1;
  /// A label that counts for nothing.
  std::optional<int64_t> ignore_index = {};
  /// Whether the classes are a vocabulary, and so too many for a confusion matrix.
  bool is_tokens = false;
  /// `Values` and their targets stand for `mean + std * x`, in the unit of a column named `value_name`.
  double mean = 0;
  double std = 1;
  std::string value_name = {};
  /// Of one sample. Where a task leaves it empty, the trainer finds it by running the model.
  Dims shape = {};
};

/// Some rows of an output and their truth, on the replica's device. A row is a sample or, for `Classes` and
/// `YesOrNo`, one position in a sample.
struct MetricInput {
  /// [rows, columns]: logits, or float64 values in the target's unit.
  Tensor predicted;
  /// For `Classes`, int64 [rows]. For `YesOrNo`, bool, and for `Values`, float64, both shaped like
  /// `predicted`. It is undefined if the output has no target.
  Tensor actual;
};

enum class Direction : uint8_t { LowerIsBetter, HigherIsBetter };

/// A number about all the validation data, computed from terms that each part of it contributes.
struct Metric {
  enum class Combine : uint8_t {
    Sum,          ///< The terms are vectors of one length.
    Concatenate,  ///< The terms are joined along their first dimension, in the order of the samples.
  };

  Direction direction = Direction::LowerIsBetter;
  /// Several replicas call it at once. Rows whose label is ignored have been left out.
  std::function<Tensor(const MetricInput&)> terms = {};
  /// Gets the combined terms as float64 on the CPU. NaN says that this data does not define the metric.
  std::function<double(const Tensor& terms)> finish = {};
  Combine combine = Combine::Sum;
  /// Whether training steps compute it too. Its `terms` must then be sums, and read no value. They may get no
  /// rows, and rows whose label is ignored stay, with the class -1.
  bool in_training = false;
};

struct MetricTraits {
  /// Whether a model with such an output reports the metric though the config does not list it.
  std::function<bool(const Output&)> is_default = {};
};
/// The context is an output of the model. A factory rejects one that does not suit the metric.
using MetricRegistry = Registry<Metric, const Output&>;
MetricRegistry& metric_types();

/// Rejects the config's `metric` unless `output` has a target and is of one of these kinds.
void require_output(const Json& metric, const Output& output, std::initializer_list<Output::Kind> kinds);

}  // namespace ramet::train
