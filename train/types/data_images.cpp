#include <ramet/data/checks.h>
#include <ramet/data/image_folder.h>
#include <ramet/data/images/listing.h>
#include <ramet/io/npy.h>
#include <ramet/train/types/data.h>
#include <ramet/train/types/warm_start.h>

namespace ramet::train {
namespace {

using namespace value;

constexpr int kUsualPadding = 4;
constexpr double kLongestSide = 16384;

/// The options of a change, which `true` gives their defaults. Nothing if it is off.
std::optional<Json> switched_on(const Json& change, const ValueTypePtr& options) {
  if (change.is_object()) return change;
  return change.boolean() ? std::optional(options->resolve(Json::Object())) : std::nullopt;
}

ValueTypePtr crop_declaration() {
  return object(
      {{"padding", integer({.min = 0, .max = kLongestSide}), kUsualPadding, "Black pixels on each side."}});
}

ValueTypePtr resized_crop_declaration() {
  const data::RandomResizedCrop usual;
  const auto range = [](Range values) { return list(number(values), {.min = 2, .max = 2}); };
  return object(
      {{"scale", range({.min = 0, .max = 1, .min_excluded = true}), Json::array_of(usual.scale),
        "The range of its share of the image's area."},
       {"ratio", range(kAboveZero), Json::array_of(usual.ratio), "The range of its width over its height."}});
}

data::Resize read_resize(const Json& section) {
  const bool is_cubic = section.has("interpolation") && section["interpolation"] == "bicubic";
  data::Resize resize{.filter = is_cubic ? data::Resize::Filter::Bicubic : data::Resize::Filter::Bilinear};
  if (!section.has("resize")) return resize;
  resize.size = section["resize"].integers();
  const std::vector<int64_t> size = section["size"].integers();
  if (resize.size.front() < size.front() || resize.size.back() < size.back())
    section["resize"].reject_as_not("at least data.size, which is " + section["size"].dump());
  return resize;
}

data::ImageFolderOptions folder_options(const Json& section, const DataContext& context) {
  const std::vector<int64_t> size = section["size"].integers();
  return {.height = size.front(),
          .width = size.back(),
          .grayscale = section["grayscale"].boolean(),
          .normalize = read_normalize(section).value_or(data::Normalize()),
          .augment = read_augment(section),
          .skip_corrupt = section["skip_corrupt"].boolean(),
          .dtype = context.dtype,
          .round_pixels = section["round_pixels"].boolean(),
          .resize = read_resize(section)};
}

/// The classes of the model's weights; none if the training folder is to define them.
std::vector<std::string> known_classes(const Json& section, const DataContext& context,
                                       std::vector<std::string>& warnings) {
  const WarmStart* start = context.warm_start;
  if (start == nullptr)
    return context.trained != nullptr ? context.trained->classes() : std::vector<std::string>();
  std::vector<std::string> known = start->source.preprocessing.classes();
  if (start->new_outputs || known.empty()) return {};
  std::vector<std::string> found;
  try {
    std::vector<std::string> unused;
    found = data::list_classes(section["train"].string(), {}, unused).classes();
  } catch (const InputError&) {
    return known;  // A folder that could not define classes, such as one with a single class, may suit these.
  }
  return blame(section["train"], [&] { return warm_start_classes(*start, known, found, warnings); });
}

LoadedData load_image_folder(const Json& section, const DataContext& context) {
  const data::ImageFolderOptions options = folder_options(section, context);
  std::vector<std::string> warnings;
  std::vector<std::string> classes = known_classes(section, context, warnings);
  const auto open = [&](const Json& folder) {
    auto images = blame(
        folder, [&] { return data::image_folder_dataset(folder.string(), options, warnings, classes); });
    classes = images->classes();
    return images;
  };
  LoadedData loaded;
  if (const Json* validation = validation_source(section)) {
    if (context.needs_train) loaded.train = open(section["train"]);
    loaded.validation = open(*validation);
  } else {
    loaded = hold_out_share(open(section["train"]), section, context);
  }
  loaded.preprocessing.values.set("classes", Json::array_of(classes));
  loaded.warnings = std::move(warnings);
  return loaded;
}

/// Images that another program has prepared, which the model takes as they are.
PredictionInputs open_prepared_images(const DataContext& context, const std::filesystem::path& path) {
  if (!io::read_npy(path).is_floating_point())
    throw InputError(path.string() + ": an array must hold prepared images, as real numbers [N, C, H, W]");
  return {.dataset =
              data::unlabeled_dataset(path, {.dtype = context.dtype, .channels = data::Channels::First})};
}

PredictionInputs open_image_inputs(const Json& section, const DataContext& context,
                                   const std::filesystem::path& path) {
  if (path.extension() == ".npy") return open_prepared_images(context, path);
  PredictionInputs inputs{.key_name = "file"};
  const auto images = data::unlabeled_images(path, folder_options(section, context), inputs.warnings);
  inputs.dataset = images;
  inputs.key = [images](int64_t sample) { return std::string(images->file(sample)); };
  return inputs;
}

}  // namespace

Options image_declarations() {
  const ValueTypePtr normalize =
      object({{"mean", one_or_list(number(), {.min = 1}), 0, "One value, or one per channel or feature."},
              {"std", one_or_list(number(kAboveZero), {.min = 1}), 1, "Likewise."}});
  const ValueTypePtr augment =
      object({{"random_resized_crop", either(boolean(), resized_crop_declaration()), false,
               "Resizes a random part of the image to the size of a sample."},
              {"random_crop", either(boolean(), crop_declaration()), false,
               "Pads the sample, and crops it back at a random place."},
              {"horizontal_flip", boolean(), false, "Swaps left and right, half of the time."},
              {"vertical_flip", boolean(), false, "Swaps top and bottom, half of the time."}});
  return {{"normalize", normalize, kUnset, "`(x - mean) / std`, after 8-bit inputs are scaled to 0..1."},
          {"augment", augment, kUnset, "Random changes to training images, in this order."}};
}

std::optional<data::Normalize> read_normalize(const Json& section) {
  const Json* normalize = section.find("normalize");
  if (normalize == nullptr) return std::nullopt;
  return data::Normalize{(*normalize)["mean"].numbers(), (*normalize)["std"].numbers()};
}

data::Augment read_augment(const Json& section) {
  if (!section.has("augment")) return {};
  const Json& changes = section["augment"];
  data::Augment augment{.horizontal_flip = changes["horizontal_flip"].boolean(),
                        .vertical_flip = changes["vertical_flip"].boolean()};
  if (const std::optional<Json> crop = switched_on(changes["random_crop"], crop_declaration())) {
    augment.crop_padding = (*crop)["padding"].integer();
  }
  if (const std::optional<Json> crop =
          switched_on(changes["random_resized_crop"], resized_crop_declaration())) {
    const std::vector<double> scale = (*crop)["scale"].numbers();
    const std::vector<double> ratio = (*crop)["ratio"].numbers();
    augment.random_resized_crop = {{scale[0], scale[1]}, {ratio[0], ratio[1]}};
  }
  blame(changes, [&] { data::check_augment(augment); });
  return augment;
}

void add_image_folder_data(DataRegistry& types) {
  const Options options =
      source_declarations(input_path(), "A folder with one subfolder for each class.",
                          "A share of the training images to hold out, or another such folder.") +
      Options{
          {"size", one_or_list(integer({.min = 1, .max = kLongestSide}), {.min = 1, .max = 2}), 224,
           "The side of a sample, or its height and width. It shows the middle of its image."},
          {"resize", one_or_list(integer({.min = 1, .max = kLongestSide}), {.min = 1, .max = 2}), kUnset,
           "The image's shorter side, or its height and width, before the sample is cut from its middle. By "
           "default the sample shows as much as it can without distortion."},
          {"interpolation", choice({"bilinear", "bicubic"}), kUnset,
           "The filter that resizes; by default `bilinear`."},
          {"grayscale", boolean(), false, "One channel in place of red, green and blue."},
          {"round_pixels", boolean(), false,
           "Rounds the resized pixels to 8 bits, so that a batch goes to a GPU at a quarter of the size."},
          {"skip_corrupt", boolean(), false, "Leaves out and counts the images that cannot be decoded."}} +
      image_declarations();
  types.add({"image_folder",
             "JPEG and PNG files of any size, to classify.",
             options,
             {},
             DataTraits{open_image_inputs}},
            load_image_folder);
}

}  // namespace ramet::train
