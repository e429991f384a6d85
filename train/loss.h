#pragma once

#include <ramet/data/dataset.h>
#include <ramet/train/model_builder.h>

namespace ramet::nn {
class Linear;
}

namespace ramet::train {

/// What a loss will be given. Its factory rejects what does not fit.
struct LossContext {
  const ModelFacts& model;
  const data::DatasetInfo& data;
  /// For the loss's own tensors.
  TensorOptions options = {};
};

/// Two int64 values: how many predictions were right, and how many were judged.
struct Hits {
  Tensor correct = {};
  Tensor predictions = {};
};

/// A loss before its division. A batch's loss is the total `sum` of its slices over its `weight`.
class Loss {
 public:
  virtual ~Loss() = default;

  /// One differentiable value.
  virtual Tensor sum(const Tensor& outputs, const Tensor& targets) const = 0;
  /// One value. It needs no outputs, so the trainer knows it before the first slice's backward.
  virtual Tensor weight(const Tensor& targets) const = 0;
  /// Undefined tensors, unless the outputs predict classes.
  virtual Hits hits(const Tensor& /*outputs*/, const Tensor& /*targets*/) const { return {}; }
  /// Has `classes` if the targets are labels.
  virtual data::Limits limits() const { return {}; }

  struct Score {
    Tensor sum;
    Hits hits;
  };
  // The trainer calls these two. A loss overrides them if it has a faster way to the same results.

  /// `sum` and `hits`.
  virtual Score score(const Tensor& outputs, const Tensor& targets) const;
  /// `score` of the outputs that `head` makes of `features`.
  virtual Score score_head(const nn::Linear& head, const Tensor& features, const Tensor& targets) const;
};

}  // namespace ramet::train
