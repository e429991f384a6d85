#pragma once

#include <ramet/io/files/cache.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ramet::data {

/// What `verify_images` saw of a file. The cache holds it byte for byte.
struct ImageFacts {
  using Checksum = std::array<char, 16>;

  Checksum content = {};
  /// Stays the same when the file's metadata is edited, or it is compressed again without loss.
  Checksum pixels = {};
  /// Of the upright image; 0 if it cannot be decoded.
  int32_t height = 0;
  int32_t width = 0;
  uint8_t format = 0;  ///< An `io::ImageFormat`.
  /// As EXIF numbers them.
  uint8_t orientation = 1;
  /// The largest value in its thumbnail.
  uint16_t brightest = 0;

  static Checksum checksum_of(std::string_view bytes);
};

/// Image files with their labels, in about the space of their names.
class ImageListing {
 public:
  explicit ImageListing(std::filesystem::path folder, std::vector<std::string> classes = {})
      : folder_(std::move(folder)), classes_(std::move(classes)) {}

  const std::filesystem::path& folder() const { return folder_; }
  const std::vector<std::string>& classes() const { return classes_; }
  int64_t size() const { return std::ssize(labels_); }
  /// Relative to the folder.
  std::string_view name(int64_t index) const {
    return std::string_view(names_).substr(bounds_[index], bounds_[index + 1] - bounds_[index]);
  }
  std::filesystem::path path(int64_t index) const { return folder_ / name(index); }
  int32_t label(int64_t index) const { return labels_[index]; }
  const ImageFacts& facts(int64_t index) const { return facts_[index]; }
  std::string_view checksum(int64_t index) const { return text(facts_[index].content); }
  std::string_view pixel_checksum(int64_t index) const { return text(facts_[index].pixels); }

  void add(std::string_view name, int32_t label);
  void set_label(int64_t index, int32_t label) { labels_[index] = label; }
  void set_classes(std::vector<std::string> classes) { classes_ = std::move(classes); }
  /// Takes those of all files.
  void set_facts(std::vector<ImageFacts> facts) { facts_ = std::move(facts); }
  /// `indices` are ascending.
  void remove(std::span<const int64_t> indices);

 private:
  static std::string_view text(const ImageFacts::Checksum& checksum) {
    return {checksum.data(), checksum.size()};
  }

  std::filesystem::path folder_;
  std::vector<std::string> classes_;
  std::string names_;
  std::vector<size_t> bounds_{0};
  std::vector<int32_t> labels_;
  std::vector<ImageFacts> facts_;
};

enum class DatasetPart : uint8_t { Train, Validation, Test };

/// The part that a folder or a cell is named after, as in "Training", "val" and "test_set".
std::optional<DatasetPart> dataset_part(std::string_view name);

/// As `image_folder_dataset` describes it.
ImageListing list_classes(const std::filesystem::path& folder, std::vector<std::string> classes,
                          std::vector<std::string>& warnings);
/// The images at any depth, each with the label 0.
ImageListing list_folder(const std::filesystem::path& folder, std::vector<std::string>& warnings);
/// A file, or the images under a folder.
ImageListing list_images(const std::filesystem::path& path, std::vector<std::string>& warnings);

/// Whether the name ends as those of images do, even in a format that cannot be decoded.
bool is_image_name(std::string_view name);

/// How the warning starts that names the files which `skip_corrupt` leaves out.
inline constexpr std::string_view kSkippedCorrupt = "skipped ";

/// The files of a listing that are at fault.
class Faults {
 public:
  /// In ascending order. `problem` starts with the file's name.
  void add(int64_t index, const std::string& problem);
  /// Throws an `InputError` that names the first few or, with `skip_corrupt`, removes them all with a
  /// warning. `noun` is what the problems are about.
  void settle(ImageListing& listing, std::string_view noun, bool skip_corrupt,
              std::vector<std::string>& warnings) const;

 private:
  std::vector<int64_t> indices_;
  std::string problems_;
};

/// The cache entry in which `judge` has left a record of each file, in order. It is made anew when any file
/// changes. `kind` starts its name.
io::CacheEntry cached_records(const ImageListing& listing, std::string_view kind,
                              const std::function<std::string(const std::filesystem::path&)>& judge);

/// Makes sure that every image decodes, or with `skip_corrupt` removes those that do not, and sets the
/// listing's facts. With `only_jpeg_and_png`, other formats count as corrupt.
void verify_images(ImageListing& listing, bool skip_corrupt, std::vector<std::string>& warnings,
                   bool only_jpeg_and_png = false);
/// Calls `read` with the bytes of a file of a verified listing. If it has gone or changed since, that is an
/// `Error` that names it, and no `InputError`: the run was started with good input.
void read_verified(const ImageListing& listing, int64_t index,
                   const std::function<void(std::string_view)>& read);

}  // namespace ramet::data
