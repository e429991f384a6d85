#include <fmt/format.h>
#include <ramet/data/arrays/array_format.h>
#include <ramet/data/images/split_facts.h>
#include <ramet/io/arrays/npz.h>
#include <ramet/train/types/data.h>
#include <ramet/train/types/image_targets.h>
#include <ramet/train/types/splits.h>
#include <ramet/train/types/table_features.h>
#include <ramet/train/types/warm_start.h>

namespace ramet::train {
namespace {

using namespace value;

constexpr double kLongestSide = 16384;

data::Resize read_resize(const Json& section, bool for_masks) {
  const bool is_cubic = section.has("interpolation") && section["interpolation"] == "bicubic";
  data::Resize resize{.filter = is_cubic ? data::Resize::Filter::Bicubic : data::Resize::Filter::Bilinear};
  const std::vector<int64_t> size = section["size"].integers();
  if (for_masks) resize.size = {size.front(), size.back()};
  if (!section.has("resize")) return resize;
  if (for_masks)
    section["resize"].reject("a mask covers its whole image, so that is resized to data.size uncut");
  resize.size = section["resize"].integers();
  resize.rounds_offset = section.has("round_crop") && section["round_crop"].boolean();
  if (resize.size.front() < size.front() || resize.size.back() < size.back())
    section["resize"].reject_as_not("at least data.size, which is " + section["size"].dump());
  return resize;
}

data::ImageFolderOptions folder_options(const Json& section, const DataContext& context, bool for_masks) {
  const std::vector<int64_t> size = section["size"].integers();
  return {.height = size.front(),
          .width = size.back(),
          .grayscale = section["grayscale"].boolean(),
          .normalize = read_normalize(section).value_or(data::Normalize()),
          .augment = read_augment(section),
          .skip_corrupt = section["skip_corrupt"].boolean(),
          .dtype = context.dtype,
          .round_pixels = section["round_pixels"].boolean(),
          .resize = read_resize(section, for_masks)};
}

bool names(const Json& source, const char* targets) { return source.is_object() && source.has(targets); }

bool has_table(const Json& section) {
  const Json* validation = validation_source(section);
  return names(section["train"], "labels") || (validation != nullptr && names(*validation, "labels"));
}

/// An option for targets that the data does not have would be passed over in silence.
void check_target_options(const Json& section, const DataContext& context) {
  const Json* validation = validation_source(section);
  const bool has_masks = names(section["train"], "masks");
  if (validation != nullptr && names(*validation, "masks") != has_masks) {
    validation->reject(has_masks
                           ? R"(the training data has masks, so give {"images": FOLDER, "masks": FOLDER})"
                           : "the training data has no masks");
  }
  for (const char* key : {"mask_classes", "mask_ignore"}) {
    if (section.has(key) && !has_masks) section[key].reject("this is for data with masks");
  }
  for (const char* key : {"file_column", "target", "label_separator", "encoding", "header", "decimal"}) {
    if (section.has(key) && !has_table(section) && context.needs_train)
      section[key].reject("this is for a table of labels");
  }
  if (section.has("multi_label") && has_masks)
    section["multi_label"].reject("a pixel of a mask has one class");
  if (context.targets == data::Meaning::Values && has_masks)
    section["train"].reject("masks hold classes, and the loss takes them for quantities");
}

/// Under a loss of distances, the targets in a table are quantities.
void expect_quantities(const Json& section, const DataContext& context, data::TargetEncoding& encoding) {
  if (!encoding.classes.empty())
    section["train"].reject("the model's outputs are classes, and the loss takes them for quantities");
  if (!names(section["train"], "labels") && context.needs_train)
    section["train"].reject("subfolders are classes, and the loss takes them for quantities");
  // The head of a model folder gives its target unscaled.
  if (context.trained != nullptr && context.warm_start == nullptr && !encoding.quantity)
    encoding.quantity.emplace();
}

/// What the outputs of the initial weights stand for; nothing if the training data is to decide.
data::TargetEncoding warm_encoding(const Json& section, const WarmStart& start,
                                   const data::SourceOptions& options, std::vector<std::string>& warnings) {
  const data::TargetEncoding known = stored_encoding(start.source.preprocessing.values);
  if (start.new_outputs) return {};
  if (known.classes.empty()) return {.quantity = known.quantity};
  const data::ImageSource source = read_image_source(section["train"]);
  if (!source.masks.empty())
    return known.masks && options.masks.classes.empty() ? known : data::TargetEncoding();
  std::vector<std::string> found;
  try {
    found = data::classes_of(source, options, with_stated({}, section));
  } catch (const InputError&) {
    return {known.classes};  // Data that could not define classes, as with a single one, may suit these.
  }
  return {blame(section["train"], [&] { return warm_start_classes(start, known.classes, found, warnings); })};
}

/// Masks whose classes are stated get their numbers from the config, and not from the initial weights.
void warn_of_other_classes(const WarmStart* start, const data::TargetEncoding& encoding,
                           std::vector<std::string>& warnings) {
  if (start == nullptr || start->new_outputs || !encoding.masks) return;
  const std::vector<std::string> known = start->source.preprocessing.classes();
  if (known.empty() || known == encoding.classes) return;
  warnings.push_back(start->key + " has the classes " + counted_names(known, 5) + ", but the masks have " +
                     counted_names(encoding.classes, 5) + start->new_layer_hint("last"));
}

std::optional<io::Table> split_column_of(const data::OpenedSource& opened, const Json& section,
                                         std::string_view key, const data::SourceOptions& options) {
  const Json* name = split_column(section, key);
  if (name == nullptr) return std::nullopt;
  return blame(*name, [&] {
    return data::column_of_images(opened, options, name->string(), /*needed=*/key == "train");
  });
}

LoadedData load_image_folder(const Json& section, const DataContext& context) {
  check_target_options(section, context);
  const bool has_masks = names(section["train"], "masks");
  const data::ImageFolderOptions options = folder_options(section, context, has_masks);
  data::SourceOptions reading = read_source_options(section);
  std::vector<std::string> warnings;
  data::TargetEncoding encoding;
  if (context.warm_start != nullptr) {
    encoding = warm_encoding(section, *context.warm_start, reading, warnings);
  } else if (context.trained != nullptr) {
    encoding = stored_encoding(context.trained->values);
    // What such a run left out, it must go on leaving out.
    reading.only_jpeg_and_png = reading.skip_corrupt && predates_webp_and_tiff(context.trained->values);
  }
  encoding = with_stated(std::move(encoding), section);
  reading.wants_quantities = context.targets == data::Meaning::Values && has_table(section);
  if (reading.wants_quantities) expect_quantities(section, context, encoding);

  const auto open = [&](const Json& source) {
    return blame(source,
                 [&] { return data::open_source(read_image_source(source), reading, encoding, warnings); });
  };
  const Json* source = validation_source(section);
  std::optional<data::OpenedSource> train;
  std::optional<data::OpenedSource> validation;
  if (context.needs_train || source == nullptr) train = open(section["train"]);
  if (source != nullptr) validation = open(*source);
  if (encoding.quantity && (context.targets == data::Meaning::Indices || context.probability_targets)) {
    section["train"].reject(fmt::format(
        "the target {:?} is a quantity, and the loss takes classes; if its numbers are classes, set "
        "data.multi_label to false",
        encoding.quantity->name));
  }
  const data::Unmatched unmatched =
      validation ? data::unmatched_in_both(read_image_source(section["train"]),
                                           train ? &train->unmatched : nullptr, *validation)
                 : train.value().unmatched;
  blame(section, [&] {
    unmatched.settle(section.has("skip_unmatched") && section["skip_unmatched"].boolean(), warnings);
  });
  warn_of_other_classes(context.warm_start, encoding, warnings);

  const auto dataset = [&](data::OpenedSource& opened, const char* key) {
    return blame(section[key],
                 [&] { return data::image_dataset(std::move(opened.images), options, has_masks); });
  };
  LoadedData loaded;
  if (train) {
    const std::optional<io::Table> column = split_column_of(*train, section, "train", reading);
    SplitFacts facts{.table = column ? &*column : nullptr};
    if (!has_masks) facts.strata = [strata = data::strata_of(train->images)] { return strata; };
    loaded = hold_out_share(dataset(*train, "train"), section, context, facts);
  }
  if (validation) {
    const std::optional<io::Table> column = split_column_of(*validation, section, "validation", reading);
    loaded.validation = with_groups(dataset(*validation, "validation"), section, column ? &*column : nullptr);
  }
  store_encoding(encoding, loaded.preprocessing.values);
  loaded.warnings = std::move(warnings);
  return loaded;
}

/// Images that another program has prepared, which the model takes as they are.
PredictionInputs open_prepared_images(const DataContext& context, const std::filesystem::path& path) {
  if (!data::npy_array(path).tensor.is_floating_point())
    throw InputError(path.string() + ": an array must hold prepared images, as real numbers [N, C, H, W]");
  return {.dataset =
              data::unlabeled_dataset(path, {.dtype = context.dtype, .channels = data::Channels::First})};
}

PredictionInputs open_image_inputs(const Json& section, const DataContext& context,
                                   const std::filesystem::path& path) {
  if (path.extension() == ".npy" || io::is_npz_path(path)) return open_prepared_images(context, path);
  PredictionInputs inputs{.key_name = "file"};
  const bool for_masks = has_masks(context.trained->values);
  const data::ImageFolderOptions options = folder_options(section, context, for_masks);
  data::ImageListing listing = data::list_images(path, inputs.warnings);
  data::verify_images(listing, options.skip_corrupt, inputs.warnings);
  const auto images = data::image_dataset({std::move(listing)}, options, for_masks);
  inputs.dataset = images;
  inputs.key = [images](int64_t sample) { return std::string(images->file(sample)); };
  return inputs;
}

}  // namespace

void add_image_folder_data(DataRegistry& types) {
  const Options options =
      source_declarations(image_source_type(),
                          "A folder with one subfolder for each class, or images with their labels or masks.",
                          "A share of the training images to hold out, or other images.") +
      split_declarations(string(),
                         "The column of groups, times or strata in the table of labels. Else `folder` stands "
                         "for the name of each image's own folder.") +
      Options{date_format_declaration()} +
      Options{
          {"size", one_or_list(integer({.min = 1, .max = kLongestSide}), {.min = 1, .max = 2}), 224,
           "The side of a sample, or its height and width. It shows the middle of its image, or with masks "
           "all of it."},
          {"resize", one_or_list(integer({.min = 1, .max = kLongestSide}), {.min = 1, .max = 2}), kUnset,
           "The image's shorter side, or its height and width, before the sample is cut from its middle. By "
           "default the sample shows as much as it can without distortion."},
          {"round_crop", boolean(), kUnset,
           "With `resize`, places the cut as torchvision and timm do, and not as Transformers does. They "
           "differ by up to a pixel."},
          {"interpolation", choice({"bilinear", "bicubic"}), kUnset,
           "The filter that resizes; by default `bilinear`."},
          {"grayscale", boolean(), false, "One channel in place of red, green and blue."},
          {"round_pixels", boolean(), false,
           "Rounds the resized pixels to 8 bits, so that a batch goes to a GPU at a quarter of the size."},
          {"skip_corrupt", boolean(), false, "Leaves out and counts the images that cannot be decoded."}} +
      image_target_declarations() + image_declarations();
  types.add({"image_folder",
             "JPEG, PNG, WebP and TIFF files of any size, to classify or to segment.",
             options,
             {},
             DataTraits{open_image_inputs, describe_targets}},
            load_image_folder);
}

}  // namespace ramet::train
