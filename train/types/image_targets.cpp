#include <fmt/format.h>
#include <ramet/train/run/export_metadata.h>
#include <ramet/train/types/image_targets.h>
#include <ramet/train/types/stored_quantity.h>

#include <set>

namespace ramet::train {
namespace {

using namespace value;

constexpr const char* kMasksKey = "masks";
/// The first that reads WebP and TIFF.
constexpr int kRevision = 2;

ValueTypePtr mask_values() {
  return one_or_list(either(integer({.min = 0, .max = UINT16_MAX}), string()), {.min = 1});
}

io::MaskValue read_mask_value(const Json& value) {
  const std::optional<io::MaskValue> parsed =
      data::parse_mask_value(value.is_string() ? value.string() : std::to_string(value.integer()));
  if (!parsed) value.reject_as_not(R"(a number, a colour such as "#ff8000", or "transparent")");
  return *parsed;
}

std::vector<io::MaskValue> read_mask_values(const Json& values) {
  std::vector<io::MaskValue> parsed;
  for (const Json& value : values.as_list()) parsed.push_back(read_mask_value(value));
  return parsed;
}

Json mask_value_json(io::MaskValue value) {
  return value < io::kMaskColor ? Json(value) : Json(data::mask_value_name(value));
}

data::MaskEncoding stored_masks(const Json& stored, int64_t classes) {
  data::MaskEncoding masks{.by_index = stored["by_index"].boolean(),
                           .thresholded = stored["thresholded"].boolean()};
  std::set<int64_t> labels;
  for (const Json& entry : stored["values"].elements()) {
    int32_t label = data::kIgnoredPixel;
    if (const Json* number = entry.find("class")) {
      label = static_cast<int32_t>(
          integer({.min = 0, .max = static_cast<double>(classes - 1)})->resolve(*number).integer());
      labels.insert(label);
    }
    masks.entries.push_back({read_mask_value(entry["value"]), label});
    if (entry.has("color")) masks.entries.back().color = read_mask_value(entry["color"]);
  }
  if (classes == 0 || std::ssize(labels) != classes) stored["values"].reject_as_not("a value for each class");
  return masks;
}

}  // namespace

ValueTypePtr image_source_type() {
  return either(input_path(),
                object({{"images", input_path(), kRequired, "A folder with images at any depth."},
                        {"labels", input_path(), kUnset, "A CSV file with their names and labels.", "masks"},
                        {"masks", input_path(), kUnset, "A folder with a mask for each image.", "labels"}}));
}

data::ImageSource read_image_source(const Json& source) {
  if (source.is_string()) return {source.string()};
  const auto path = [&](const char* key) { return source.has(key) ? source[key].string() : ""; };
  return {path("images"), path("labels"), path("masks")};
}

Options image_target_declarations() {
  const ValueTypePtr mask_class = either(
      string(),
      object({{"name", string(), kRequired, "Of the class."},
              {"value", mask_values(), kRequired,
               R"(What its pixels hold: a number, a colour such as `"#ff8000"`, or `"transparent"`.)"}}));
  return {
      {"file_column", string(), kUnset,
       "The column of `labels` with the images' names; by default worked out."},
      {"target", one_or_list(string(), {.min = 1}), kUnset,
       "Its column of labels or of a quantity, or a column of 0 and 1 for each class; by default worked "
       "out."},
      {"multi_label", boolean(), kUnset, "Whether an image may have several labels; by default worked out."},
      {"label_separator", string(), kUnset,
       "What stands between the labels in a cell; by default worked out."},
      {"encoding", string(), kUnset, "That of `labels`, if it is not UTF-8, UTF-16 or Windows-1252."},
      {"header", boolean(), kUnset, "Whether a line of `labels` names the columns; by default worked out."},
      {"decimal", choice({".", ","}), kUnset, "The decimal mark of a quantity; by default worked out."},
      {"mask_classes", list(mask_class, {.min = 2}), kUnset,
       "The classes of `masks`. A bare name has its place in the list as its value. By default each value "
       "in the training masks is a class."},
      {"mask_ignore", mask_values(), kUnset, "The values of pixels that count for nothing, such as 255."},
      {"skip_unmatched", boolean(), kUnset,
       "Leaves out and counts the images that have no label or mask, and the rows and masks that have no "
       "image. Otherwise they are an error."}};
}

data::SourceOptions read_source_options(const Json& section) {
  data::SourceOptions options{.skip_corrupt = section["skip_corrupt"].boolean()};
  if (section.has("file_column")) options.file_column = section["file_column"].string();
  if (section.has("target")) options.target = section["target"].strings();
  if (section.has("encoding")) options.encoding = section["encoding"].string();
  if (section.has("header")) options.header = section["header"].boolean();
  if (section.has("decimal")) options.decimal = section["decimal"].string().front();
  if (section.has("mask_ignore")) options.masks.ignore = read_mask_values(section["mask_ignore"]);
  for (const Json& each : section.has("mask_classes") ? section["mask_classes"].elements() : Json::Array()) {
    std::vector<data::MaskClass>& classes = options.masks.classes;
    classes.push_back(each.is_string()
                          ? data::MaskClass{each.string(), {static_cast<io::MaskValue>(classes.size())}}
                          : data::MaskClass{each["name"].string(), read_mask_values(each["value"])});
  }
  return options;
}

data::TargetEncoding with_stated(data::TargetEncoding encoding, const Json& section) {
  if (section.has("multi_label")) encoding.multi_label = section["multi_label"].boolean();
  if (section.has("label_separator")) encoding.separator = section["label_separator"].string();
  return encoding;
}

void store_encoding(const data::TargetEncoding& encoding, Json& fitted) {
  if (!encoding.classes.empty()) fitted.set("classes", Json::array_of(encoding.classes));
  fitted.set(kImageRevisionKey, kRevision);
  if (encoding.multi_label == true) fitted.set("multi_label", true);
  if (encoding.separator && encoding.multi_label == true) fitted.set("label_separator", *encoding.separator);
  if (encoding.quantity) store_quantity(*encoding.quantity, fitted);
  if (!encoding.masks) return;
  Json::Array values;
  for (const auto& [value, label, color] : encoding.masks->entries) {
    Json& entry = values.emplace_back(Json::Object{{"value", mask_value_json(value)}});
    if (label != data::kIgnoredPixel) entry.set("class", label);
    if (color) entry.set("color", mask_value_json(*color));
  }
  fitted.set(kMasksKey, Json::Object{{"values", values},
                                     {"by_index", encoding.masks->by_index},
                                     {"thresholded", encoding.masks->thresholded}});
}

data::TargetEncoding stored_encoding(const Json& fitted) {
  data::TargetEncoding encoding;
  if (fitted.has("classes")) encoding.classes = fitted["classes"].strings();
  encoding.quantity = stored_quantity(fitted);
  if (encoding.classes.empty()) return encoding;
  encoding.multi_label = fitted.has("multi_label") && fitted["multi_label"].boolean();
  if (fitted.has("label_separator")) encoding.separator = fitted["label_separator"].string();
  if (has_masks(fitted)) encoding.masks = stored_masks(fitted[kMasksKey], std::ssize(encoding.classes));
  return encoding;
}

DataDescription describe_targets(const Preprocessing& fitted) {
  const data::TargetEncoding encoding = stored_encoding(fitted.values);
  if (encoding.multi_label == true) return {.facts = {{"Target", "any number of labels for each image"}}};
  if (encoding.quantity) return {.facts = {{"Target", quantity_text(*encoding.quantity)}}};
  if (!encoding.masks) return {};
  DataDescription description{{{encoding.masks->by_index ? "Mask index" : "Mask value", "Class"}}};
  for (const auto& [value, label, color] : encoding.masks->entries) {
    description.table.push_back(
        {data::mask_value_name(value), label == data::kIgnoredPixel ? "(ignored)" : encoding.classes[label]});
  }
  return description;
}

bool has_masks(const Json& fitted) { return fitted.has(kMasksKey); }

bool predates_webp_and_tiff(const Json& fitted) { return !fitted.has(kImageRevisionKey); }

}  // namespace ramet::train
