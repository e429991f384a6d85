#pragma once

// Datasets over JPEG, PNG, WebP and TIFF files, which are decoded for each batch on threads of their own.
// Opening one checks every file, unless the cache has seen the same names, sizes and times before. Whatever
// is left out is added to `warnings`. A batch with a file that has gone or changed since is an `Error` that
// names it.

#include <ramet/data/augment.h>

namespace ramet::data {

/// How an image is brought to the size of a sample, unless a random crop takes its place.
struct Resize {
  enum class Filter : uint8_t { Bilinear, Bicubic };

  /// The image's shorter side, or its height and width, before the sample is cut from its middle. If empty,
  /// the sample shows the largest central part that has its proportions.
  std::vector<int64_t> size = {};
  /// For random crops too.
  Filter filter = Filter::Bilinear;
  /// Whether half a pixel in the cut's offset rounds to the even one, as in torchvision, and not down.
  bool rounds_offset = false;
};

struct ImageFolderOptions {
  /// Of a sample.
  int64_t height = 224;
  int64_t width = 224;
  /// One channel in place of red, green and blue.
  bool grayscale = false;
  /// Applies to values in 0..1.
  Normalize normalize = {};
  Augment augment = {};
  /// Leaves out the images that cannot be decoded, which otherwise are an `InputError`.
  bool skip_corrupt = false;
  DType dtype = kFloat32;
  /// Rounds the resized pixels to 8 bits, so that they can go to a GPU as bytes.
  bool round_pixels = false;
  Resize resize = {};
};

class ImageDataset : public Dataset {
 public:
  /// The name of each label.
  virtual const std::vector<std::string>& classes() const = 0;
  /// A sample's file, relative to the folder.
  virtual std::string_view file(int64_t index) const = 0;
};

/// A folder with one subfolder for each class, which holds images at any depth. The classes are the sorted
/// names of the subfolders; for validation data, pass those of the training data.
std::shared_ptr<const ImageDataset> image_folder_dataset(const std::filesystem::path& folder,
                                                         const ImageFolderOptions& options,
                                                         std::vector<std::string>& warnings,
                                                         const std::vector<std::string>& classes = {});

/// One image, or all under a folder, to predict for. Every target is 0.
std::shared_ptr<const ImageDataset> unlabeled_images(const std::filesystem::path& path,
                                                     const ImageFolderOptions& options,
                                                     std::vector<std::string>& warnings);

}  // namespace ramet::data
