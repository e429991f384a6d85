#pragma once

// Reads further arrays as those of training were read, whatever type they are stored in.

#include <ramet/data/arrays.h>

namespace ramet::data {

struct Array {
  Tensor tensor;
  std::string source;
  bool holds_images = false;  ///< Whether the format says so; uint8 says so too.
};

/// Also an array in an .npz file. If the path names none, it is the one that has a usual name for inputs.
Array npy_array(const std::filesystem::path& file);
/// The same for targets.
Array npy_targets(const std::filesystem::path& file);
Array idx_array(const std::filesystem::path& file);
/// Whichever of the two the file's content shows.
Array any_array(const std::filesystem::path& file);

/// What the training arrays settled. By default nothing is, and each array's own type decides.
struct ArrayFormat {
  std::optional<DType> input_dtype = {};
  /// The largest magnitude among the first inputs, as they were stored.
  double largest_input = 0;
  /// Whether the targets were uint8 images like the inputs, and so are scaled to 0..1 too.
  bool scales_targets = false;
  bool targets_channels_last = false;
};

/// The stored value of an 8-bit image that is read as 1.
inline constexpr double kWhitePixel = 255;

/// Without `targets`, it settles the inputs alone.
ArrayFormat fit_array_format(const Array& inputs, const Array* targets, const ArrayOptions& options);

/// Without `targets`, every target is 0. An array whose type differs from training's in being uint8 or not is
/// brought to training's scale with a warning, or else is an `InputError`. Inputs on a far other scale than
/// training's get a warning.
DatasetPtr array_dataset(const Array& inputs, const Array* targets, const ArrayOptions& options,
                         const ArrayFormat& format, std::vector<std::string>& warnings);

}  // namespace ramet::data
