#pragma once

// The model type that stands for whichever architecture a Hugging Face folder holds.

#include <ramet/train/architecture.h>

namespace ramet::train {

inline constexpr const char* kPretrained = "pretrained";

/// Its help lists the architectures that `models` has by then.
void add_pretrained(ModelRegistry& models);

/// The form in which a resolved `model` exports. For a type with none, the error lists those that have one.
const TransformersForm& exported_form(const Json& model);

/// The resolved model that a resolved `pretrained` one stands for. A setting of the folder's config.json that
/// Transformers heeds and Ramet lacks is an error that names it.
Json read_pretrained(const Json& pretrained);

/// If `config`, which is not yet resolved, has a `pretrained` model, states in its place the folder's
/// architecture, its weights, and its tokenizer or its way of preparing images. So a checkpoint does not need
/// the folder.
void expand_pretrained(Json& config);

/// Whether the type of a data `section` takes the options of an image processor.
bool resizes_images(const Json& section);

}  // namespace ramet::train
