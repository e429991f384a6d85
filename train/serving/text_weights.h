#pragma once

#include <ramet/train/serving/trained_model.h>

namespace ramet::train {

/// Each token reads all the weights, so their bytes decide the speed. With a `dtype`, which is a value of
/// `train.frozen_dtype`, all matrices are held so. Without, they take fewer bits only where that loses
/// nothing.
TrainedModel load_for_generating(const Checkpoint& checkpoint, std::vector<std::string> assignments,
                                 const std::optional<std::string>& dtype);

}  // namespace ramet::train
