#include <ramet/core/check.h>
#include <ramet/data/images/suggest.h>
#include <ramet/io/image.h>

#include <algorithm>

namespace ramet::data {

namespace {

namespace fs = std::filesystem;

bool is_folder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

std::optional<fs::path> find_validation(const fs::path& folder, const std::vector<std::string>& classes) {
  for (const char* name : {"val", "valid", "validation", "test"}) {
    // A competition's "test" folder has no classes.
    const auto has_class = [&](const std::string& label) { return is_folder(folder / name / label); };
    if (std::ranges::any_of(classes, has_class)) return folder / name;
  }
  return std::nullopt;
}

/// Leaving out what cannot be decoded must not take a whole class away.
void require_every_class(const ImageListing& images, const std::vector<std::string>& problems) {
  std::vector<bool> present(images.classes().size());
  for (int64_t i = 0; i < images.size(); ++i) present[images.label(i)] = true;
  const auto missing = std::find(present.begin(), present.end(), false);
  if (missing == present.end()) return;
  fail<InputError>("{}: no image of this class can be read; {}",
                   (images.folder() / images.classes()[missing - present.begin()]).string(), problems.back());
}

}  // namespace

FolderSurvey survey_images(const fs::path& folder, std::vector<std::string>& corrupt) {
  const bool is_split = is_folder(folder / "train");
  std::vector<std::string> for_training_to_say;
  FolderSurvey survey{list_classes(is_split ? folder / "train" : folder, {}, for_training_to_say)};
  verify_images(survey.train, /*skip_corrupt=*/true, corrupt);
  require_every_class(survey.train, corrupt);
  if (is_split) survey.validation = find_validation(folder, survey.train.classes());
  if (survey.validation) {
    ImageListing images = list_classes(*survey.validation, survey.train.classes(), for_training_to_say);
    verify_images(images, /*skip_corrupt=*/true, corrupt);
  }
  return survey;
}

int64_t sampled_side(const ImageListing& images, int64_t enough) {
  constexpr int64_t kSamples = 16;
  int64_t side = 0;
  for (int64_t i = 0; i < kSamples && side <= enough; ++i) {
    const io::Image image = io::read_image(images.path(i * images.size() / kSamples), {enough + 1});
    side = std::max({side, image.height, image.width});
  }
  return side;
}

}  // namespace ramet::data
