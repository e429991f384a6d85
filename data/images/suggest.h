#pragma once

#include <ramet/data/images/listing.h>

#include <optional>

namespace ramet::data {

/// What a config for a folder of images should say, and what training will then find.
struct FolderSurvey {
  /// The images that decode, of the folder itself or of its subfolder "train".
  ImageListing train;
  /// A folder of the same classes beside "train".
  std::optional<std::filesystem::path> validation = {};
};

/// Checks every image as training does, which then finds the result in the cache. `corrupt` gets a warning
/// for each folder with some that cannot be decoded. Whatever training would refuse in spite of
/// `skip_corrupt` is an `InputError`.
FolderSurvey survey_images(const std::filesystem::path& folder, std::vector<std::string>& corrupt);

/// The longest side among some of the images. The search ends at the first that exceeds `enough`.
int64_t sampled_side(const ImageListing& images, int64_t enough);

}  // namespace ramet::data
