#pragma once

// Translates between how a model's folder prepares images, and the options of `image_folder`.

#include <ramet/train/config/json.h>

namespace ramet::train::hugging_face {

inline constexpr const char* kImageProcessorFile = "preprocessor_config.json";

/// The options that a preprocessor_config.json stands for. Absent keys have the defaults of the class that it
/// names, or else of `usual_class`. A step that Ramet lacks is an error.
Json read_image_processor(const Json& file, std::string_view usual_class);

/// The same for the config.json of timm.
Json read_timm_transform(const Json& config);

/// Gives a data `section`, which is not yet resolved, those `options` that it does not state. With a size of
/// its own, it still shows the same part of each image.
void default_to_image_options(Json options, Json& section);

/// A preprocessor_config.json for a resolved data `section` of images.
Json write_image_processor(const Json& section);

}  // namespace ramet::train::hugging_face
