#pragma once

// Which image a row of a table, or a mask, belongs to.

#include <ramet/data/images/listing.h>

#include <optional>
#include <unordered_map>

namespace ramet::data {

/// Finds images by their names as tables write them: with or without the extension and the folders, with more
/// folders in front, with backslashes, in another case, or without the zeros that a number starts with.
class ImageFinder {
 public:
  static constexpr int64_t kSeveral = -1;

  struct Match {
    /// Its index in the listing, or `kSeveral`.
    int64_t image;
    /// The lower, the closer the name is to the file's.
    int distance;
  };

  explicit ImageFinder(const ImageListing& images);

  std::optional<Match> find(std::string_view written) const;

 private:
  /// How much of a file's name is compared.
  enum class Form : uint8_t { Exact, Stem, Loose };

  static uint64_t key(std::string_view name, Form form, bool is_whole);
  std::optional<Match> find(std::string_view name, Form form) const;

  std::string folder_name_;
  /// By a hash, so that it holds no second copy of the names.
  std::unordered_map<uint64_t, int64_t> images_;
};

/// For each image, the index of its mask or -1. Their names agree but for the extension, and perhaps for
/// their folders, a word such as "mask" in front, or an ending that all files of one side have.
std::vector<int64_t> pair_masks(const ImageListing& images, const ImageListing& masks);

/// Whether the name is like "scan_mask.png" or "mask_7.png".
bool is_named_as_mask(std::string_view name);

/// Without the extension, if that is an image's.
std::string_view without_extension(std::string_view name);

}  // namespace ramet::data
