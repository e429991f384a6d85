#include <ramet/core/check.h>
#include <ramet/data/images/suggest.h>
#include <ramet/data/table/categories.h>
#include <ramet/io/files/walk.h>
#include <ramet/io/image.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>

namespace ramet::data {

namespace {

namespace fs = std::filesystem;

std::vector<std::string> subfolders_of(const fs::path& folder) {
  std::vector<std::string> names;
  for (io::FolderEntry& entry : io::visible_entries(folder)) {
    if (entry.is_folder) names.push_back(std::move(entry.name));
  }
  return names;
}

/// The subfolder for that part, if it has a folder of its own for which `is_class` holds. A competition's
/// "test" has no classes, and neither has the class "train" beside "bus".
std::optional<fs::path> find_part(const fs::path& folder, DatasetPart part,
                                  const std::function<bool(const std::string&)>& is_class) {
  for (const std::string& name : subfolders_of(folder)) {
    if (dataset_part(name) == part && std::ranges::any_of(subfolders_of(folder / name), is_class))
      return folder / name;
  }
  return std::nullopt;
}

std::optional<fs::path> find_validation(const fs::path& folder, const std::vector<std::string>& classes) {
  const CategoryIndex index(classes, /*by_value=*/false);
  const auto is_class = [&](const std::string& name) {
    return index.find(io::to_valid_utf8(name)).has_value();
  };
  const std::optional<fs::path> own = find_part(folder, DatasetPart::Validation, is_class);
  return own ? own : find_part(folder, DatasetPart::Test, is_class);
}

void find_corrupt(ImageListing& images, std::vector<std::string>& corrupt) {
  verify_images(images, /*skip_corrupt=*/true, corrupt);
  std::erase_if(corrupt, [](const std::string& warning) { return !warning.starts_with(kSkippedCorrupt); });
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
  const std::optional<fs::path> train =
      find_part(folder, DatasetPart::Train, [](const std::string&) { return true; });
  std::vector<std::string> for_training_to_say;
  FolderSurvey survey{list_classes(train.value_or(folder), {}, for_training_to_say)};
  find_corrupt(survey.train, corrupt);
  require_every_class(survey.train, corrupt);
  if (train) survey.validation = find_validation(folder, survey.train.classes());
  if (survey.validation) {
    ImageListing images = list_classes(*survey.validation, survey.train.classes(), for_training_to_say);
    find_corrupt(images, corrupt);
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
