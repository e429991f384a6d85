#pragma once

#include <ramet/train/architecture.h>

/// In the order of the schema. Each has a file NAME.cpp that defines `NAME_architecture`.
#define RAMET_BUILT_IN_ARCHITECTURES(X) \
  X(sequential)                         \
  X(resnet)                             \
  X(gpt2)                               \
  X(llama)

namespace ramet::train {

#define RAMET_DECLARE(name) Architecture name##_architecture();
RAMET_BUILT_IN_ARCHITECTURES(RAMET_DECLARE)
#undef RAMET_DECLARE

}  // namespace ramet::train
