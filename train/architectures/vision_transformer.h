#pragma once

// What the records of ViT and DINOv2 share.

#include <ramet/models/vit.h>
#include <ramet/train/architectures/classifier.h>

namespace ramet::train {

inline constexpr Range kImageSide{.min = 1, .max = 16384};

/// Those of both, with a family's defaults.
Options vision_transformer_options(int64_t patch_size, double layer_norm_eps);

/// `options` has what is the family's own.
ModulePtr build_vision_transformer(const Json& model, models::ViTOptions options, ModelBuilder& builder);

/// Takes the keys of the shared options.
void read_vision_transformer(ConfigReader& file, Json& model);

std::vector<DropoutOption> vision_transformer_dropouts();

}  // namespace ramet::train
