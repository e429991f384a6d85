#pragma once

#include <ramet/train/loss.h>

namespace ramet::train {

/// Whether `loss` is known to be a sum over positions, in whatever shape they come.
bool scores_each_position_alone(const Loss& loss);

}  // namespace ramet::train
