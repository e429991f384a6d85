#pragma once

// What the Hugging Face folder of a classifier has beyond that of other models.

#include <ramet/train/architecture.h>
#include <ramet/train/hugging_face/files.h>
#include <ramet/train/run/checkpoint.h>

namespace ramet::train::hugging_face {

/// Puts the run's labels into `config`, and its preparation of images into `files`. `weights` become those
/// with which Transformers gives the run's results. The `form` has a head.
void describe_classifier(const Checkpoint& checkpoint, const TransformersForm& form, Json& config,
                         Files& files, NamedTensors& weights);

}  // namespace ramet::train::hugging_face
