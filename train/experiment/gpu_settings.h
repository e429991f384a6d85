#pragma once

#include <ramet/core/cuda.h>
#include <ramet/train/config/json.h>

namespace ramet::train {

/// Gives the process what a config's `train` section says of arithmetic on GPUs.
inline void apply_gpu_settings(const Json& train) {
  cuda::set_deterministic(train["deterministic"].boolean());
  cuda::set_allow_tf32(train["precision"] == "tf32");
  cuda::set_allow_cudnn_dropout(train.has("cudnn_dropout") && train["cudnn_dropout"].boolean());
}

}  // namespace ramet::train
