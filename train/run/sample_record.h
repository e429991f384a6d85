#pragma once

#include <ramet/core/tensor.h>
#include <ramet/data/overlap.h>
#include <ramet/data/text/passages.h>

namespace ramet::train {

/// Which samples the weights were trained on and which were held out, by their content. Every checkpoint of a
/// run has it. "The weights" go back through all warm starts.
struct SampleRecord {
  data::KeyCounts trained = {};
  /// The share that this run validates on; empty if its validation data is a file.
  data::KeyCounts held_out = {};
  /// What this run or an earlier one held out, and none has trained on.
  data::KeyCounts untrained = {};
  /// Marks the held-out samples among all, if they are not those that the seed chooses at random.
  std::vector<bool> chosen = {};
  /// Of the runs that were split by group.
  data::KeyCounts trained_groups = {};

  /// For text, these stand in for `trained` and `held_out`.
  data::Passages trained_text = {};
  data::Stretch held_out_text = {};

  /// The validation samples that are in this run's training data too, and those that earlier runs trained on.
  data::Overlap duplicates = {};
  data::Overlap trained_earlier = {};
  /// The validation samples in `trained_groups`.
  data::Overlap in_trained_groups = {};
  /// Whether the initial weights may have been trained on held-out samples, with no record to count them by.
  bool in_doubt = false;

  NamedTensors to_tensors() const;
  /// What is malformed is an `InputError` that names `source`.
  static SampleRecord from_tensors(NamedTensors tensors, std::string source);
};

}  // namespace ramet::train
