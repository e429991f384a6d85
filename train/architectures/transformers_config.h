#pragma once

// Translates between Transformers' config.json and the `model` of our configs.

#include <ramet/train/config/json.h>

namespace ramet::train::hugging_face {

/// The `gpt2` or `llama` model that a resolved `pretrained` one stands for. A setting of the folder's
/// config.json that Transformers heeds and Ramet lacks is an error that names it.
Json read_architecture(const Json& pretrained);

/// If `config`, which is not yet resolved, has a `pretrained` model, states in its place the folder's
/// architecture, its weights and its tokenizer. So a checkpoint does not need the folder.
void expand_pretrained(Json& config);

/// The config.json of a resolved `model`. It has all that is still true of `source`, which is that of the
/// initial weights or an empty object. A type that Transformers lacks is an error.
Json describe_architecture(const Json& model, const Json& source);

}  // namespace ramet::train::hugging_face
