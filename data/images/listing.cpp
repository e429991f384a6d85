#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/message_text.h>
#include <ramet/data/images/listing.h>
#include <ramet/data/table/categories.h>
#include <ramet/io/files/walk.h>
#include <ramet/io/images/image_part.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <array>
#include <set>

namespace ramet::data {

namespace {

namespace fs = std::filesystem;

/// Those that cannot be decoded count too, so that they are refused and not overlooked.
constexpr auto kImageExtensions =
    std::to_array<std::string_view>({".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".avif", ".bmp", ".gif",
                                     ".heic", ".pgm", ".ppm", ".tif", ".tiff", ".webp"});

/// Files with these endings have always been left out, and runs on such folders must go on.
constexpr auto kOtherImageExtensions =
    std::to_array<std::string_view>({".arw", ".cr2", ".cr3", ".dcm", ".dng", ".exr", ".hdr", ".heif", ".ico",
                                     ".jp2", ".jxl", ".nef", ".pbm", ".pcx", ".pnm", ".psd", ".svg", ".tga"});

bool has_extension(std::string_view name, std::span<const std::string_view> extensions) {
  std::string extension(name.substr(std::min(name.rfind('.'), name.size())));
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return std::ranges::find(extensions, extension) != extensions.end();
}

/// Counts the files that are left out for one reason.
class LeftOut {
 public:
  void add(const std::string& name) {
    if (count_++ == 0) first_ = name;
  }
  void report(const fs::path& folder, std::string_view reason, std::vector<std::string>& warnings,
              std::string_view advice = {}) const {
    if (count_ == 0) return;
    warnings.push_back(fmt::format("{}: left out {} file{} {}, such as {}{}{}", folder.string(), count_,
                                   count_ == 1 ? "" : "s", reason, first_, advice.empty() ? "" : "; ",
                                   advice));
  }

 private:
  int64_t count_ = 0;
  std::string first_;
};

class OtherFiles {
 public:
  void add(const std::string& name) {
    (has_extension(name, kOtherImageExtensions) ? images_ : rest_).add(name);
  }
  void report(const fs::path& folder, std::vector<std::string>& warnings) const {
    images_.report(folder, "in an image format that Ramet does not read", warnings, io::kHowToConvert);
    rest_.report(folder, "not named like an image", warnings);
  }

 private:
  LeftOut images_;
  LeftOut rest_;
};

void add_images(ImageListing& listing, const std::string& prefix, int32_t label, OtherFiles& others) {
  io::walk_files(listing.folder() / prefix, [&](const std::string& name) {
    is_image_name(name) ? listing.add(prefix + name, label) : others.add(prefix + name);
  });
}

/// macOS may store an accent as a character of its own.
std::string class_of(const io::FolderEntry& entry) {
  return io::normalize(io::to_valid_utf8(entry.name), io::NormalForm::Nfc);
}

std::vector<std::string> find_classes(const fs::path& folder, const std::vector<io::FolderEntry>& subfolders,
                                      std::vector<std::string>& warnings) {
  std::vector<std::string> classes(subfolders.size());
  std::ranges::transform(subfolders, classes.begin(), class_of);
  std::ranges::sort(classes);
  if (const auto twice = std::ranges::adjacent_find(classes); twice != classes.end()) {
    fail<InputError>("{}: two subfolders are named \"{}\" in different encodings", folder.string(), *twice);
  }
  if (classes.size() < 2) {
    fail<InputError>("{}: expected a subfolder for each of two or more classes, but found {}",
                     folder.string(), classes.empty() ? "none" : "only " + classes[0]);
  }
  const auto has = [&](const char* name) { return std::ranges::binary_search(classes, name); };
  std::set<std::optional<DatasetPart>> parts;
  std::ranges::transform(classes, std::inserter(parts, parts.end()), dataset_part);
  parts.erase(std::nullopt);
  if (parts.size() < 2 || !parts.contains(DatasetPart::Train)) return classes;
  const std::string doubt =
      fmt::format("{}: the subfolders {} look like parts of a dataset, not classes; name one of them",
                  folder.string(), fmt::join(classes, ", "));
  // Other spellings have always been taken for classes, and runs on such folders must go on.
  if (has("train") && (has("val") || has("valid") || has("validation") || has("test")))
    throw InputError(doubt);
  warnings.push_back(doubt);
  return classes;
}

}  // namespace

bool is_image_name(std::string_view name) { return has_extension(name, kImageExtensions); }

std::optional<DatasetPart> dataset_part(std::string_view name) {
  std::string key = io::loose_key(io::to_valid_utf8(name));
  for (const std::string_view ending : {"set", "data", "images"}) {
    if (key.ends_with(ending)) key.resize(key.size() - ending.size());
  }
  if (key == "train" || key == "training") return DatasetPart::Train;
  if (key == "val" || key == "valid" || key == "validation" || key == "dev") return DatasetPart::Validation;
  if (key == "test" || key == "testing") return DatasetPart::Test;
  return std::nullopt;
}

void ImageListing::add(std::string_view name, int32_t label) {
  names_ += name;
  bounds_.push_back(names_.size());
  labels_.push_back(label);
}

void ImageListing::remove(std::span<const int64_t> indices) {
  if (indices.empty()) return;
  ImageListing rest(folder_, classes_);
  for (int64_t i = 0; i < size(); ++i) {
    if (!indices.empty() && indices.front() == i) {
      indices = indices.subspan(1);
      continue;
    }
    rest.add(name(i), label(i));
    if (!facts_.empty()) rest.facts_.push_back(facts_[i]);
  }
  *this = std::move(rest);
}

ImageListing list_classes(const fs::path& folder, std::vector<std::string> classes,
                          std::vector<std::string>& warnings) {
  std::vector<io::FolderEntry> subfolders;
  LeftOut loose;
  for (io::FolderEntry& entry : io::visible_entries(folder)) {
    if (entry.is_folder) {
      subfolders.push_back(std::move(entry));
    } else if (is_image_name(entry.name)) {
      loose.add(entry.name);
    }
  }
  const bool defines_classes = classes.empty();
  ImageListing listing(folder,
                       defines_classes ? find_classes(folder, subfolders, warnings) : std::move(classes));
  const std::vector<std::string>& names = listing.classes();
  const CategoryIndex index(names, /*by_value=*/false);
  OtherFiles others;
  for (const io::FolderEntry& entry : subfolders) {
    const std::string subfolder = (folder / entry.name).string();
    const std::optional<int64_t> known = index.find(class_of(entry));
    if (!known) {
      fail<InputError>("{}: the training data has no class of this name; the model's are {}", subfolder,
                       first_few(names, ", "));
    }
    const int64_t before = listing.size();
    add_images(listing, entry.name + '/', static_cast<int32_t>(*known), others);
    if (defines_classes && listing.size() == before) {
      fail<InputError>("{}: this class has no JPEG, PNG, WebP or TIFF files; add some, or remove the folder",
                       subfolder);
    }
  }
  if (listing.size() == 0)
    fail<InputError>("{}: there are no images in subfolders of classes", folder.string());
  loose.report(folder, "outside the folders of the classes", warnings);
  others.report(folder, warnings);
  return listing;
}

ImageListing list_folder(const fs::path& folder, std::vector<std::string>& warnings) {
  ImageListing listing(folder);
  OtherFiles others;
  add_images(listing, "", 0, others);
  if (listing.size() == 0) {
    std::vector<std::string> reasons;
    others.report(folder, reasons);
    fail<InputError>("{}: the folder holds no JPEG, PNG, WebP or TIFF files{}", folder.string(),
                     reasons.empty() ? "" : "\n  " + reasons.front());
  }
  others.report(folder, warnings);
  return listing;
}

ImageListing list_images(const fs::path& path, std::vector<std::string>& warnings) {
  if (std::error_code error; fs::is_directory(path, error)) return list_folder(path, warnings);
  ImageListing one(path.parent_path());
  one.add(path.filename().string(), 0);
  return one;
}

}  // namespace ramet::data
