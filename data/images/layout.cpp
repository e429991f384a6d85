#include <ramet/data/images/layout.h>
#include <ramet/io/files/walk.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>

namespace ramet::data {

namespace {

namespace fs = std::filesystem;

/// As `loose_key` spells them, the likelier first.
using Names = std::vector<std::string>;

const Names& image_names() {
  static const Names kNames{"images", "image", "imgs", "img", "jpegimages"};
  return kNames;
}

const Names& mask_names() {
  static const Names kNames{"masks",         "mask",        "segmentationclass",
                            "segmentations", "labels",      "label",
                            "annotations",   "groundtruth", "gt"};
  return kNames;
}

Names combined(const Names& starts, const Names& ends) {
  Names names;
  for (const std::string& start : starts) {
    for (const std::string& end : ends) names.push_back(start + end);
  }
  return names;
}

/// The entry of `folder` that has the first of these names. An empty path stands for none, in either.
fs::path find_entry(const fs::path& folder, const Names& names, bool is_folder = true) {
  if (folder.empty()) return {};
  std::map<std::string, std::string> entries;
  for (const io::FolderEntry& entry : io::visible_entries(folder)) {
    if (entry.is_folder == is_folder)
      entries.emplace(io::loose_key(io::to_valid_utf8(entry.name)), entry.name);
  }
  for (const std::string& name : names) {
    if (const auto found = entries.find(name); found != entries.end()) return folder / found->second;
  }
  return {};
}

fs::path first_of(std::initializer_list<fs::path> paths) {
  const auto* found = std::ranges::find_if_not(paths, &fs::path::empty);
  return found != paths.end() ? *found : fs::path();
}

/// Those of one part of the data, which goes by one of `parts`.
fs::path find_folder(const fs::path& root, const Names& parts, const Names& kinds) {
  return first_of({find_entry(find_entry(root, parts), kinds), find_entry(find_entry(root, kinds), parts),
                   find_entry(root, combined(parts, kinds))});
}

fs::path find_images(const fs::path& root, const Names& parts) {
  return first_of({find_folder(root, parts, image_names()), find_entry(root, parts)});
}

std::optional<ImageSource> find_masked(const fs::path& root, const Names& parts) {
  ImageSource source{.images = find_images(root, parts), .masks = find_folder(root, parts, mask_names())};
  // "train/mask" beside "train/no_mask" is a class.
  if (source.images.empty() || source.masks.empty() || source.masks.parent_path() == source.images)
    return std::nullopt;
  return source;
}

Names as_tables(const Names& stems) {
  Names names;
  for (const char* ending : {".csv", ".csv.gz", ".csv.zst", ".parquet", ".jsonl"})
    std::ranges::copy(combined(stems, {ending}), std::back_inserter(names));
  return names;
}

const Names& table_names() {
  static const Names kNames = as_tables({"labels", "metadata", "classes", "annotations", "data"});
  return kNames;
}

fs::path find_table(const fs::path& root, const Names& parts) {
  return first_of({find_entry(root, as_tables(combined(parts, {"", "labels"})), /*is_folder=*/false),
                   find_entry(find_entry(root, parts), table_names(), /*is_folder=*/false)});
}

bool has_classes(const fs::path& folder) {
  return std::ranges::count_if(io::visible_entries(folder), &io::FolderEntry::is_folder) > 1;
}

}  // namespace

std::optional<ImageLayout> find_image_layout(const fs::path& path) {
  const Names train{"train", "training"};
  const Names validation{"val", "valid", "validation"};
  std::error_code error;
  const bool is_table = fs::is_regular_file(path, error) && !is_image_name(path.filename().string());
  if (!is_table && !fs::is_directory(path, error)) return std::nullopt;
  const fs::path root = is_table ? path.parent_path() : path;
  if (!is_table) {
    if (const std::optional<ImageSource> masked = find_masked(root, train)) {
      const std::optional<ImageSource> held_out = find_masked(root, validation);
      return ImageLayout{*masked, held_out ? held_out : find_masked(root, {"test"})};
    }
    const ImageSource masked{.images = find_entry(root, image_names()),
                             .masks = find_entry(root, mask_names())};
    if (!masked.images.empty() && !masked.masks.empty()) return ImageLayout{masked};
  }

  const fs::path images = first_of({find_images(root, train), find_entry(root, image_names()), root});
  const fs::path labels =
      is_table ? path
               : first_of({find_table(root, train), find_entry(root, table_names(), /*is_folder=*/false)});
  if (labels.empty() || (!is_table && has_classes(images))) return std::nullopt;
  ImageLayout layout{{images, labels}};
  if (const fs::path table = find_table(root, validation); !table.empty() && table != labels)
    layout.validation = {first_of({find_images(root, validation), images}), table};
  return layout;
}

}  // namespace ramet::data
