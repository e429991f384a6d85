#pragma once

// What the Hugging Face folder of a classifier has beyond that of other models.

#include <ramet/train/architecture.h>
#include <ramet/train/experiment/experiment.h>
#include <ramet/train/hugging_face/files.h>

namespace ramet::train::hugging_face {

/// For an export that leaves it to its user to put the prompt before a text, or to lower its case.
void warn_of_changed_texts(const Json& section, std::string_view reader);

/// Transformers has no place for the scale of a target, so the linear `layer` that gives `output` takes it
/// on.
void restore_unit(const Output& output, const std::string& layer, NamedTensors& weights);

/// For the folder of an adapter that has a head.
void describe_labels(const Experiment& experiment, Files& files);

/// Writes the image processor for the data `section`, unless the one in `files` does the same.
void describe_images(const Json& section, const TransformersForm& form, Files& files);

/// Writes the files of sentence-transformers for a model that gives embeddings.
void describe_pooling(const Experiment& experiment, Files& files);

/// Puts the run's labels into `config`, and its preparation of images into `files`. `weights` become those
/// with which Transformers gives the run's results. The `form` has a head.
void describe_classifier(const Checkpoint& checkpoint, const TransformersForm& form, Json& config,
                         Files& files, NamedTensors& weights);

}  // namespace ramet::train::hugging_face
