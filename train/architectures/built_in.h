#pragma once

#include <ramet/train/architecture.h>

/// In the order of the schema. Each has a file in this folder that defines `NAME_architecture`.
#define RAMET_BUILT_IN_ARCHITECTURES(X) \
  X(sequential)                         \
  X(tabm)                               \
  X(unet)                               \
  X(resnet)                             \
  X(hf_resnet)                          \
  X(vit)                                \
  X(dinov2)                             \
  X(bert)                               \
  X(distilbert)                         \
  X(roberta)                            \
  X(xlm_roberta)                        \
  X(modernbert)                         \
  X(gpt2)                               \
  X(llama)                              \
  X(mistral)                            \
  X(qwen2)                              \
  X(qwen3)                              \
  X(smollm3)                            \
  X(gemma3_text)

namespace ramet::train {

#define RAMET_DECLARE(name) Architecture name##_architecture();
RAMET_BUILT_IN_ARCHITECTURES(RAMET_DECLARE)
#undef RAMET_DECLARE

}  // namespace ramet::train
