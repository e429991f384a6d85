#include <fmt/format.h>
#include <ramet/train/config/options.h>
#include <ramet/train/hugging_face/image_processor.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace ramet::train::hugging_face {
namespace {

using Sides = std::vector<int64_t>;
using Colour = std::array<double, 3>;

constexpr double kWhite = 255;
constexpr double kLongestSide = 16384;
// Pillow's numbers for the filters.
constexpr int kBilinear = 2;
constexpr int kBicubic = 3;

/// A family of image processors in Transformers, with its defaults.
struct Processor {
  std::string_view prefix;
  int64_t size;
  /// Whether a lone number is both sides, or the shorter one.
  bool is_square;
  bool crops;
  int resample;
  Colour mean = {0.5, 0.5, 0.5};
  Colour std = {0.5, 0.5, 0.5};
  /// Below this size, it enlarges by `crop_pct` and crops. From there on, it stretches to a square.
  int64_t crop_pct_below = 0;
};

constexpr Colour kClipMean{0.48145466, 0.4578275, 0.40821073};
constexpr Colour kClipStd{0.26862954, 0.26130258, 0.27577711};
constexpr Processor kProcessors[] = {{"ViT", 224, true, false, kBilinear},
                                     {"DeiT", 256, true, true, kBicubic},
                                     {"Bit", 224, false, true, kBicubic, kClipMean, kClipStd},
                                     {"CLIP", 224, false, true, kBicubic, kClipMean, kClipStd},
                                     {.prefix = "ConvNext",
                                      .size = 384,
                                      .is_square = false,
                                      .crops = false,
                                      .resample = kBicubic,
                                      .crop_pct_below = 384}};

Json image_setting(const Json& file, std::string_view key, Json fallback = {}) {
  const Json* stated = file.find(key);
  return stated == nullptr || stated->is_null() ? fallback.relocate(file.origin().member(key)) : *stated;
}

const Processor& processor_of(const Json& file, std::string_view usual_class) {
  const Json type =
      image_setting(file, "image_processor_type", image_setting(file, "feature_extractor_type", usual_class));
  for (const Processor& known : kProcessors) {
    for (const char* kind : {"ImageProcessor", "FeatureExtractor"}) {
      if (type.string().starts_with(std::string(known.prefix) + kind)) return known;
    }
  }
  type.reject_as_not("the image processor of ViT, DeiT, BiT, CLIP or ConvNeXt");
}

int64_t side_in(const Json& value) {
  return value::integer({.min = 1, .max = kLongestSide})->resolve(value).integer();
}

/// The shorter side, or the height and the width.
Sides sides_in(Json size, bool is_square) {
  if (size.is_number()) return Sides(is_square ? 2 : 1, side_in(size));
  if (size.is_array() && size.elements().size() == 2)
    return {side_in(size.elements()[0]), side_in(size.elements()[1])};
  std::erase_if(size.members(), [](const Json::Member& member) { return member.value.is_null(); });
  if (size.members().size() == 1 && size.has("shortest_edge")) return {side_in(size["shortest_edge"])};
  if (size.members().size() != 2 || !size.has("height") || !size.has("width"))
    size.reject(R"(Ramet implements "height" with "width", or "shortest_edge" alone)");
  return {side_in(size["height"]), side_in(size["width"])};
}

int64_t before_crop(int64_t side, const Json& crop_pct) {
  const double share = value::number({.min = 0.01, .max = 1})->resolve(crop_pct).number();
  return static_cast<int64_t>(static_cast<double>(side) / share);
}

Json image_options(const Sides& resize, const Sides& size, bool is_cubic, const Json& mean, const Json& std) {
  return Json::Object{{"size", size.front() == size.back() ? Json(size.front()) : Json::array_of(size)},
                      {"resize", resize.size() == 1 ? Json(resize.front()) : Json::array_of(resize)},
                      {"interpolation", is_cubic ? "bicubic" : "bilinear"},
                      {"round_pixels", true},
                      {"normalize", Json::Object{{"mean", mean}, {"std", std}}}};
}

/// For values from 0 to 1, where the file's are for values from 0 to `white`.
Json rescaled(const Json& list, double white) {
  std::vector<double> numbers = list.numbers();
  // Files hold 1/255 with any number of digits.
  if (std::abs(white - 1) > 1e-7) {
    for (double& number : numbers) number /= white;
  }
  return Json::array_of(numbers);
}

Json size_object(const Sides& sides) {
  if (sides.size() == 1) return Json::Object{{"shortest_edge", sides.front()}};
  return Json::Object{{"height", sides.front()}, {"width", sides.back()}};
}

}  // namespace

Json read_image_processor(const Json& file, std::string_view usual_class) {
  const Processor& processor = processor_of(file, usual_class);
  for (const auto& [key, usual] : {std::pair{"do_resize", true}, {"do_pad", false}}) {
    if (const Json flag = image_setting(file, key, usual); flag.boolean() != usual)
      flag.reject("this is not supported");
  }
  const Json resample = image_setting(file, "resample", processor.resample);
  if (resample != kBilinear && resample != kBicubic)
    resample.reject_as_not("2 for bilinear, or 3 for bicubic");

  const Json stated_size = image_setting(file, "size", processor.size);
  Sides resize =
      sides_in(stated_size, image_setting(file, "default_to_square", processor.is_square).boolean());
  Sides size = resize;
  if (processor.crop_pct_below > 0 && resize.size() == 1) {
    size.push_back(size.front());
    resize = size.front() < processor.crop_pct_below
                 ? Sides{before_crop(size.front(), image_setting(file, "crop_pct", 0.875))}
                 : size;
  }
  if (image_setting(file, "do_center_crop", processor.crops).boolean()) {
    const Json crop = image_setting(file, "crop_size", 224);
    const Sides whole = std::exchange(size, sides_in(crop, /*is_square=*/true));
    if (size.front() > whole.front() || size.back() > whole.back())
      crop.reject("a crop that pads the image is not supported");
  }
  if (size.size() == 1) stated_size.reject("without a crop, the images of a batch would differ in size");

  const double white =
      kWhite *
      (image_setting(file, "do_rescale", true).boolean()
           ? value::number(kAboveZero)->resolve(image_setting(file, "rescale_factor", 1 / kWhite)).number()
           : 1);
  const bool normalizes = image_setting(file, "do_normalize", true).boolean();
  const Json mean = normalizes ? image_setting(file, "image_mean", Json::array_of(processor.mean)) : Json(0);
  const Json std = normalizes ? image_setting(file, "image_std", Json::array_of(processor.std)) : Json(1);
  return image_options(resize, size, resample == kBicubic, rescaled(mean, white), rescaled(std, white))
      .relocate(file.origin());
}

Json read_timm_transform(const Json& config) {
  // Older files have these settings at the top.
  const Json& file = config.has("pretrained_cfg") ? config["pretrained_cfg"] : config;
  const Json shape = value::list(value::integer({.min = 1, .max = kLongestSide}), {.min = 3, .max = 3})
                         ->resolve(file["input_size"]);
  const Sides size{shape.integers()[1], shape.integers()[2]};
  const Json mode = value::choice({"center", "squash"})->resolve(image_setting(file, "crop_mode", "center"));
  const Json filter =
      value::choice({"bilinear", "bicubic"})->resolve(image_setting(file, "interpolation", "bicubic"));
  const Json share = image_setting(file, "crop_pct", 0.875);
  Sides resize{before_crop(size[0], share), before_crop(size[1], share)};
  if (mode == "center") resize = {std::ranges::max(resize)};
  Json options = image_options(resize, size, filter == "bicubic", file["mean"], file["std"]);
  if (shape.integers()[0] == 1) options.set("grayscale", true);
  return options.relocate(file.origin());
}

void default_to_image_options(Json options, Json& section) {
  if (const Json size = image_setting(section, "size"); !size.is_null() && options.has("resize")) {
    const Sides own =
        value::one_or_list(value::integer({.min = 1, .max = kLongestSide}), {.min = 1, .max = 2})
            ->resolve(size)
            .integers();
    const Sides usual = options["size"].integers();
    const Sides resize = options["resize"].integers();
    const int64_t height = resize.front() * own.front() / usual.front();
    const int64_t width = resize.back() * own.back() / usual.back();
    options.set("resize", size.replaced_by(resize.size() == 1 ? Json(std::max(height, width))
                                                              : Json(Json::Array{height, width})));
  }
  for (const auto& [key, value] : options.members()) {
    if (image_setting(section, key).is_null()) section.set(key, value);
  }
}

Json write_image_processor(const Json& section) {
  const Sides size = section["size"].integers();
  const Json normalize = image_setting(section, "normalize", Json::Object{{"mean", 0}, {"std", 1}});
  const size_t channels = section["grayscale"].boolean() ? 1 : 3;
  const auto per_channel = [&](const char* key) {
    std::vector<double> numbers = normalize[key].numbers();
    numbers.resize(channels, numbers.front());
    return Json::array_of(numbers);
  };
  // This class can take each of the steps.
  return Json::Object{
      {"image_processor_type", "BitImageProcessor"},
      {"do_convert_rgb", channels == 3},
      {"do_resize", true},
      {"size", size_object(image_setting(section, "resize", std::ranges::max(size)).integers())},
      {"resample", image_setting(section, "interpolation") == "bicubic" ? kBicubic : kBilinear},
      {"do_center_crop", true},
      {"crop_size", size_object({size.front(), size.back()})},
      {"do_rescale", true},
      {"rescale_factor", 1 / kWhite},
      {"do_normalize", true},
      {"image_mean", per_channel("mean")},
      {"image_std", per_channel("std")}};
}

}  // namespace ramet::train::hugging_face
