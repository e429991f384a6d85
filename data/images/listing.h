#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace ramet::data {

/// Image files with their labels, in about the space of their names.
class ImageListing {
 public:
  static constexpr size_t kChecksumSize = 16;
  /// A file's `checksum`, and then its `pixel_checksum`.
  static constexpr size_t kChecksumsSize = 2 * kChecksumSize;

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
  /// Of the file's content when `verify_images` saw it.
  std::string_view checksum(int64_t index) const {
    return std::string_view(checksums_).substr(index * kChecksumsSize, kChecksumSize);
  }
  /// Stays the same when the file's metadata is edited, or it is compressed again without loss.
  std::string_view pixel_checksum(int64_t index) const {
    return std::string_view(checksums_).substr(index * kChecksumsSize + kChecksumSize, kChecksumSize);
  }

  void add(std::string_view name, int32_t label);
  /// Takes those of all files, one after the other.
  void set_checksums(std::string checksums) { checksums_ = std::move(checksums); }

 private:
  std::filesystem::path folder_;
  std::vector<std::string> classes_;
  std::string names_;
  std::vector<size_t> bounds_{0};
  std::vector<int32_t> labels_;
  std::string checksums_;
};

/// As `image_folder_dataset` describes it.
ImageListing list_classes(const std::filesystem::path& folder, std::vector<std::string> classes,
                          std::vector<std::string>& warnings);
/// A file, or the images under a folder.
ImageListing list_images(const std::filesystem::path& path, std::vector<std::string>& warnings);

/// Makes sure that every image decodes, or with `skip_corrupt` removes those that do not. Returns a
/// fingerprint of the rest and their labels.
std::string verify_images(ImageListing& listing, bool skip_corrupt, std::vector<std::string>& warnings);
/// Calls `read` with the bytes of a file of a verified listing. If it has gone or changed since, that is an
/// `Error` that names it, and no `InputError`: the run was started with good input.
void read_verified(const ImageListing& listing, int64_t index,
                   const std::function<void(std::string_view)>& read);

}  // namespace ramet::data
