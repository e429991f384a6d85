#pragma once

#include <ramet/train/task.h>

namespace ramet::train {

void add_supervised_task(TaskRegistry& tasks);
void add_causal_lm_task(TaskRegistry& tasks);
void add_distill_task(TaskRegistry& tasks);

}  // namespace ramet::train
