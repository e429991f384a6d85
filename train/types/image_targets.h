#pragma once

// The options of `image_folder` that say where the targets are, and what a run keeps of their encoding.

#include <ramet/data/images/sources.h>
#include <ramet/train/types.h>

namespace ramet::train {

/// A folder of classes, or images with their labels or masks.
ValueTypePtr image_source_type();
data::ImageSource read_image_source(const Json& source);

Options image_target_declarations();
data::SourceOptions read_source_options(const Json& section);

/// Whatever the section states replaces what `encoding` has.
data::TargetEncoding with_stated(data::TargetEncoding encoding, const Json& section);

/// `fitted` is `Preprocessing::values`.
void store_encoding(const data::TargetEncoding& encoding, Json& fitted);
data::TargetEncoding stored_encoding(const Json& fitted);
DataDescription describe_targets(const Preprocessing& fitted);
bool has_masks(const Json& fitted);
/// Whether `fitted` is that of a run that began when only JPEG and PNG files could be read.
bool predates_webp_and_tiff(const Json& fitted);

}  // namespace ramet::train
