#pragma once

// A dataset of image files is a listing, and what its labels stand for.

#include <ramet/data/images/effects.h>
#include <ramet/data/images/listing.h>

namespace ramet::data {

/// Where a sample lies in its image.
struct Placement {
  ImageSize image;
  ImageSize sample;
  Transform transform;
  /// As in `Effects`.
  double degrees = 0;
};

/// Turns the labels of a listing into targets.
class ImageTargets {
 public:
  virtual ~ImageTargets() = default;

  /// Of one sample.
  virtual Dims shape(ImageSize sample) const = 0;
  /// For `DatasetInfo::classes`, given the listing's.
  virtual int64_t classes(int64_t named) const { return named; }
  /// Throws an `InputError` if the targets that `augment` makes do not suit these limits.
  virtual void check(const Limits& /*limits*/, const Augment& /*augment*/) const {}
  /// What the dataset's fingerprint has of a label.
  virtual std::string fingerprint(int32_t label) const = 0;
  /// What a sample's key has of it, which must not depend on the other samples.
  virtual std::string key(int32_t label) const = 0;

  /// Whether a target is one real number, which `value` gives. Otherwise `write` gives it, as int64.
  virtual bool are_real() const { return false; }
  virtual double value(int32_t /*label*/) const { return 0; }
  virtual void write(int32_t /*label*/, const Placement& /*placement*/, int64_t* /*out*/) const {}
};

/// Each label is the number of one of `classes`.
std::shared_ptr<const ImageTargets> class_targets(std::vector<std::string> classes);

/// Images that have been through `verify_images`.
struct LabeledImages {
  ImageListing listing;
  std::shared_ptr<const ImageTargets> targets = class_targets(listing.classes());
};

class ListedImages : public ImageDataset {
 public:
  virtual const ImageListing& listing() const = 0;
};

/// With `exact`, no JPEG is decoded at a fraction of its size, which may move it by part of a pixel.
std::shared_ptr<const ListedImages> image_dataset(LabeledImages images, const ImageFolderOptions& options,
                                                  bool exact = false);

}  // namespace ramet::data
