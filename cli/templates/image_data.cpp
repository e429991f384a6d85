#include <ramet/cli/templates/image_data.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/data/images/layout.h>
#include <ramet/data/images/suggest.h>
#include <ramet/data/table/cells.h>
#include <ramet/train/types/image_targets.h>

#include <algorithm>
#include <cmath>

namespace ramet::cli {
namespace {

using train::Json;

Json source_json(const data::ImageSource& source) {
  Json json = Json::Object{{"images", source.images.string()}};
  if (!source.labels.empty()) json.set("labels", source.labels.string());
  if (!source.masks.empty()) json.set("masks", source.masks.string());
  return json;
}

std::optional<data::ImageLayout> layout_of(const TemplateRequest& request,
                                           const std::filesystem::path& path) {
  if (request.labels && request.masks) fail<InputError>("give either --labels or --masks, not both");
  std::optional<data::ImageLayout> layout =
      request.labels || request.masks
          ? data::ImageLayout{{path, request.labels.value_or(""), request.masks.value_or("")}}
          : data::find_image_layout(path);
  if ((request.target || request.has_header || !request.encoding.empty()) &&
      !(layout && !layout->train.labels.empty()))
    fail<InputError>("{} is for a table of labels; name one with --labels", request.target ? "--target"
                                                                            : request.has_header
                                                                                ? "--header"
                                                                                : "--encoding");
  return layout;
}

void leave_out(const char* option, const std::vector<std::string>& warnings, Json& section) {
  if (warnings.empty()) return;
  std::ranges::for_each(warnings, warn);
  report(fmt::format("The config sets {}, which leaves those files out.\n", option));
  section.set(option, true);
}

ImageData survey_classes(const std::filesystem::path& folder) {
  std::vector<std::string> corrupt;
  auto [images, validation] = data::survey_images(folder, corrupt);
  Json section = Json::Object{{"type", "image_folder"}, {"train", images.folder().string()}};
  if (validation) section.set("validation", validation->string());
  leave_out("skip_corrupt", corrupt, section);
  return {std::move(images), section};
}

void describe_labels(const data::OpenedSource& train, const data::TargetEncoding& encoding, Json& section) {
  const bool has_one_column = train.target.size() == 1;
  const bool several = encoding.multi_label == true;
  report(fmt::format("Each image has {}, from {} of {}; --target picks a column.\n",
                     encoding.quantity ? "a number"
                     : several         ? "any number of labels"
                                       : "one label",
                     has_one_column ? "the column " + data::in_quotes(train.target.front())
                                    : fmt::format("{} columns", train.target.size()),
                     train.source.labels.string()));
  section.set("target", has_one_column ? Json(train.target.front()) : Json::array_of(train.target));
  if (!encoding.quantity) section.set("multi_label", several);
  if (encoding.separator && !encoding.separator->empty()) section.set("label_separator", *encoding.separator);
}

/// The middle one of the images' heights, and of their widths.
std::pair<double, double> usual_size(const data::ImageListing& images) {
  const auto median = [&](int32_t data::ImageFacts::* side) {
    std::vector<int32_t> sides(images.size());
    for (int64_t i = 0; i < images.size(); ++i) sides[i] = images.facts(i).*side;
    std::ranges::nth_element(sides, sides.begin() + images.size() / 2);
    return sides[sides.size() / 2];
  };
  return {median(&data::ImageFacts::height), median(&data::ImageFacts::width)};
}

}  // namespace

ImageData survey_image_data(const TemplateRequest& request) {
  const std::filesystem::path& path = request.data.value();
  const std::optional<data::ImageLayout> layout = layout_of(request, path);
  if (!layout) return survey_classes(path);

  Json section = Json::Object{{"type", "image_folder"}, {"train", source_json(layout->train)}};
  if (layout->validation) section.set("validation", source_json(*layout->validation));
  if (!request.encoding.empty()) section.set("encoding", request.encoding);
  if (request.has_header) section.set("header", true);
  const Json stated = resolve_template(
      Json::Object{{"model", Json::Object{{"type", "unet"}}}, {"data", section}}, data_assignments(request));
  data::SourceOptions options = train::read_source_options(stated["data"]);
  options.skip_corrupt = true;
  if (request.target) options.target = {*request.target};
  options.wants_quantities =
      stated.has("loss") &&
      train::loss_types().traits<train::LossTraits>(stated["loss"]).outputs == train::Output::Kind::Values;
  data::TargetEncoding encoding = train::with_stated({}, stated["data"]);
  std::vector<std::string> warnings;
  data::OpenedSource train = data::open_source(layout->train, options, encoding, warnings);
  const bool has_stated_values = !options.masks.classes.empty() || !options.masks.ignore.empty();
  if (encoding.masks && !has_stated_values && encoding.masks->seems_to_have_void()) {
    report("The masks' value 255 seems to mark unlabelled pixels, so the config sets mask_ignore.\n");
    section.set("mask_ignore", UINT8_MAX);
    options.masks.ignore = {UINT8_MAX};
    encoding = {};
    warnings.clear();
    train = data::open_source(layout->train, options, encoding, warnings);
  }
  if (!encoding.masks) describe_labels(train, encoding, section);
  options.target = train.target;
  data::Unmatched unmatched = train.unmatched;
  if (layout->validation) {
    unmatched = data::unmatched_in_both(layout->train, &train.unmatched,
                                        data::open_source(*layout->validation, options, encoding, warnings));
  }
  // Training says the rest.
  std::erase_if(warnings,
                [](const std::string& warning) { return !warning.starts_with(data::kSkippedCorrupt); });
  leave_out("skip_corrupt", warnings, section);
  warnings.clear();
  unmatched.settle(/*skip=*/true, warnings);
  leave_out("skip_unmatched", warnings, section);
  ImageData found{std::move(train.images.listing), section};
  if (found.has_quantity()) found.outputs = 1;
  return found;
}

std::vector<std::string> data_assignments(const TemplateRequest& request) {
  std::vector<std::string> chosen;
  std::ranges::copy_if(request.assignments, std::back_inserter(chosen), [](const std::string& assignment) {
    return assignment.starts_with("data.") || assignment.starts_with("loss");
  });
  return chosen;
}

std::string targets_text(const ImageData& found) {
  return found.has_quantity() ? "with a number to predict" : fmt::format("in {} classes", found.outputs);
}

Json unet_config(Json data, const data::ImageListing& images) {
  constexpr double kLargestArea = 128 * 128;
  constexpr int64_t kBatchSize = 8;
  constexpr int64_t kSteps = 1000;
  constexpr int64_t kMostDepth = 4;
  const auto [usual_height, usual_width] = usual_size(images);
  const double scale = std::min(1.0, std::sqrt(kLargestArea / (usual_height * usual_width)));
  // At the bottom, the shorter side should keep four pixels.
  const auto depth =
      std::clamp<int64_t>(std::ilogb(scale * std::min(usual_height, usual_width)) - 2, 1, kMostDepth);
  const auto fitted = [&](double side) {
    return std::max<int64_t>(std::llround(std::ldexp(scale * side, static_cast<int>(-depth))), 2) << depth;
  };
  const int64_t height = fitted(usual_height);
  const int64_t width = fitted(usual_width);
  report(fmt::format("{} images with masks of {} classes, for a U-Net that sees them at {} x {} pixels.\n",
                     with_commas(images.size()), images.classes().size(), width, height));

  // Crops have about the proportions of the whole image, which is what validation shows.
  const auto ratio = [&](double factor) {
    return std::max(std::round(100 * factor * usual_width / usual_height), 1.0) / 100;
  };
  const Json crop =
      Json::Object{{"scale", Json::Array{0.5, 1}}, {"ratio", Json::Array{ratio(0.8), ratio(1.25)}}};
  data.set("size", height == width ? Json(height) : Json(Json::Array{height, width}));
  data.set("augment", Json::Object{{"random_resized_crop", crop},
                                   {"horizontal_flip", true},
                                   {"color_jitter", Json::Object{{"brightness", 0.2}, {"contrast", 0.2}}}});
  const int64_t epochs = std::clamp<int64_t>(kSteps * kBatchSize / images.size(), 3, 100);
  return Json::Object{{"model", Json::Object{{"type", "unet"}, {"width", 16}, {"depth", depth}}},
                      {"data", data},
                      {"optimizer", Json::Object{{"type", "adamw"}, {"lr", 0.002}}},
                      {"schedule", Json::Object{{"type", "cosine"}}},
                      {"train", Json::Object{{"batch_size", kBatchSize}, {"epochs", epochs}}},
                      {"metrics", Json::Array{"iou"}},
                      {"monitor", "iou"}};
}

}  // namespace ramet::cli
