#pragma once

// What `init image` finds in a dataset, whatever model is then chosen for it.

#include <ramet/cli/templates.h>
#include <ramet/data/images/listing.h>

namespace ramet::cli {

struct ImageData {
  /// The training images that have a target and can be decoded.
  data::ImageListing images;
  /// The keys of the config's `data` that say where images and targets are. It has `validation` only if some
  /// files are meant for that.
  train::Json section;
  /// What the head gives: one for each class, or a quantity.
  int64_t outputs = std::ssize(images.classes());

  bool has_quantity() const { return images.classes().empty(); }
  bool has_masks() const { return section["train"].is_object() && section["train"].has("masks"); }
};

/// Checks all files as training does, and names those that the config is to leave out.
ImageData survey_image_data(const TemplateRequest& request);

/// Fine-tunes `request.model`. `data` is the section that a new network would get.
train::Json pretrained_image_config(const TemplateRequest& request, train::Json data, const ImageData& found);

/// Those of `--set` that bear on how the data is read.
std::vector<std::string> data_assignments(const TemplateRequest& request);

/// "in 5 classes", or "with a number to predict".
std::string targets_text(const ImageData& found);

/// A U-Net for data that has masks. `data` is its section, with `validation` and `normalize` decided.
train::Json unet_config(train::Json data, const data::ImageListing& images);

}  // namespace ramet::cli
