#pragma once

#include <ramet/train/task.h>

// Each names a file in this folder, which defines `add_NAME_task`.
#define RAMET_BUILT_IN_TASKS(X) \
  X(supervised)                 \
  X(embed)                      \
  X(causal_lm)                  \
  X(distill)                    \
  X(dpo)                        \
  X(contrastive)

namespace ramet::train {

#define RAMET_DECLARE(name) void add_##name##_task(TaskRegistry& tasks);
RAMET_BUILT_IN_TASKS(RAMET_DECLARE)
#undef RAMET_DECLARE

}  // namespace ramet::train
