#pragma once

// Translates between Transformers' config.json and the `model` of our configs, by the architectures' forms.

#include <ramet/train/architecture.h>

namespace ramet::train::hugging_face {

/// The architectures that have a form in Transformers, in the order of `models`.
std::vector<const Architecture*> known_architectures(const ModelRegistry& models = model_types());
/// Null if the type of `model` has no form, or if this program lacks that type.
const TransformersForm* form_of(const Json& model);

/// The model, not yet resolved, that a `whole` config.json describes; of a multimodal one, its text model.
/// The file may be timm's. Unless it is null, `dropout` replaces each rate.
Json read_config(const Json& whole, const Json& dropout);

/// The config.json of a resolved `model`. It has all that is still true of `whole_source`, which is that of
/// the initial weights or an empty object.
Json write_config(const TransformersForm& form, const Json& model, const Json& whole_source);

}  // namespace ramet::train::hugging_face
