#pragma once

#include <ramet/train/hugging_face/files.h>
#include <ramet/train/run/checkpoint.h>

namespace ramet::train::hugging_face {

struct PeftAdapter {
  Json config;
  NamedTensors tensors;
  /// Those of a sentence model.
  Files files = {};
};

/// What a run with `lora` has changed of its initial weights, in PEFT's terms.
PeftAdapter as_peft_adapter(const Checkpoint& checkpoint);

}  // namespace ramet::train::hugging_face
