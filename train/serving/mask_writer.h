#pragma once

#include <ramet/data/images/sources.h>
#include <ramet/data/workers.h>
#include <ramet/train/types.h>

namespace ramet::train {

/// The mask images of `predict`: a PNG of each image's own size, with the values of the training masks.
class MaskWriter {
 public:
  /// `path` is a folder or, for a single image, a name that ends in .png. `section` is the run's data, whose
  /// files it refuses to overwrite.
  MaskWriter(const std::filesystem::path& path, const Output& output, const PredictionInputs& inputs,
             const Json& section, const Preprocessing& fitted);

  /// The next samples, as the model gave them.
  void append(const Tensor& outputs);

 private:
  std::filesystem::path file_of(int64_t sample) const;
  void check_files(const Json& section) const;

  std::filesystem::path path_;
  bool is_one_file_;
  Output output_;
  std::shared_ptr<const data::ListedImages> images_;
  data::TargetEncoding encoding_;
  data::Workers workers_;
  int64_t written_ = 0;
};

}  // namespace ramet::train
