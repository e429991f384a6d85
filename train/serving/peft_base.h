#pragma once

// The model that an exported adapter is for.

#include <ramet/nn/module.h>
#include <ramet/train/run/checkpoint.h>

#include <set>

namespace ramet::train::hugging_face {

struct PeftBase {
  /// PEFT's `base_model_name_or_path` and `revision`. Each may be null.
  Json name = {};
  Json revision = {};
  /// The config.json by which Transformers builds it; an empty object if that is unknown.
  Json config = Json::Object();
};

/// Names the run's initial weights, unless they are at hand and no longer those in `checkpoint`. `own` has
/// the ids of the tensors of `model` that do not come from them. It warns of whatever does not fit.
PeftBase find_peft_base(const Checkpoint& checkpoint, const Json& config, const nn::Module& model,
                        const std::set<const void*>& own);

}  // namespace ramet::train::hugging_face
