#pragma once

// Images with their targets, which come from the names of subfolders, from a table or from masks.

#include <ramet/data/images/mask_encoding.h>
#include <ramet/data/images/quantities.h>

namespace ramet::data {

/// With neither `labels` nor `masks`, the folder has a subfolder for each class.
struct ImageSource {
  std::filesystem::path images;
  /// A CSV file.
  std::filesystem::path labels = {};
  /// A folder.
  std::filesystem::path masks = {};
};

/// What is unset is worked out from the files.
struct SourceOptions {
  /// The table's column with the names of the images.
  std::string file_column = {};
  /// Its column with the labels, or one column of 0 and 1 for each class.
  std::vector<std::string> target = {};
  /// That of the table, for iconv.
  std::string encoding = {};
  std::optional<bool> header = {};
  std::optional<char> decimal = {};
  /// Whether even whole numbers in the table are quantities.
  bool wants_quantities = false;
  MaskOptions masks = {};
  bool skip_corrupt = false;
  /// As for `verify_images`.
  bool only_jpeg_and_png = false;
};

/// What the training data decides, and other data is read by. Opening a source fills in what is unset.
struct TargetEncoding {
  std::vector<std::string> classes = {};
  /// Whether a target has 0 or 1 for each class.
  std::optional<bool> multi_label = {};
  /// What stands between the labels in a cell; empty if a cell is one label.
  std::optional<std::string> separator = {};
  std::optional<MaskEncoding> masks = {};
  /// In place of classes.
  std::optional<Quantity> quantity = {};
};

/// What was left out for lack of a counterpart. Each entry is a line of a message.
struct Unmatched {
  /// These name neither the table nor the folder of masks,
  std::vector<std::string> images = {};
  /// and these not the folder of images, so two sources that share one side word its entries alike.
  std::vector<std::string> targets = {};
  /// Rows whose label is missing.
  std::vector<std::string> blanks = {};

  size_t size() const { return images.size() + targets.size() + blanks.size(); }
  /// Throws an `InputError` that names the first few, or with `skip` adds a warning.
  void settle(bool skip, std::vector<std::string>& warnings) const;
};

struct OpenedSource {
  ImageSource source;
  LabeledImages images;
  Unmatched unmatched = {};
  /// The columns that the labels came from.
  std::vector<std::string> target = {};
};

/// Lists and verifies the images, and checks each target.
OpenedSource open_source(const ImageSource& source, const SourceOptions& options, TargetEncoding& encoding,
                         std::vector<std::string>& warnings);

/// The classes that the subfolders or the table would define. It reads no image.
std::vector<std::string> classes_of(const ImageSource& source, const SourceOptions& options,
                                    TargetEncoding encoding);

/// What is unmatched in training and validation together. Where they share their images or their targets, one
/// has a use for what the other leaves over. `of_train` is null if that source was not opened.
Unmatched unmatched_in_both(const ImageSource& train, const Unmatched* of_train,
                            const OpenedSource& validation);

}  // namespace ramet::data
