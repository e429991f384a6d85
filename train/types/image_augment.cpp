// The options `normalize` and `augment`, which all data types of images have.

#include <ramet/data/checks.h>
#include <ramet/train/types/data.h>

namespace ramet::train {
namespace {

using namespace value;
using Pair = std::array<double, 2>;

constexpr int kUsualPadding = 4;
constexpr double kMostPadding = 16384;

ValueTypePtr pair_of(Range values) { return list(number(values), {.min = 2, .max = 2}); }

Pair read_pair(const Json& pair) {
  const std::vector<double> numbers = pair.numbers();
  return {numbers[0], numbers[1]};
}

/// A lone number is how far the range reaches to either side of `middle`.
Pair read_spread(const Json& spread, double middle) {
  if (spread.is_array()) return read_pair(spread);
  return {middle - spread.number(), middle + spread.number()};
}

Pair read_factors(const Json& spread) {
  const auto [least, most] = read_spread(spread, 1);
  return {std::max(least, 0.0), most};
}

ValueTypePtr crop_declaration() {
  return object(
      {{"padding", integer({.min = 0, .max = kMostPadding}), kUsualPadding, "Black pixels on each side."}});
}

ValueTypePtr resized_crop_declaration() {
  const data::RandomResizedCrop usual;
  return object({{"scale", pair_of({.min = 0, .max = 1, .min_excluded = true}), Json::array_of(usual.scale),
                  "The range of its share of the image's area."},
                 {"ratio", pair_of(kAboveZero), Json::array_of(usual.ratio),
                  "The range of its width over its height."}});
}

ValueTypePtr rotation_declaration() {
  return object({{"degrees", either(number({.min = 0, .max = 360}), pair_of({.min = -360, .max = 360})), 15,
                  "The largest angle to either side, or the range of an anticlockwise one."}});
}

ValueTypePtr jitter_declaration() {
  constexpr Range kFactor{.min = 0, .max = 1000};
  const ValueTypePtr factor = either(number(kFactor), pair_of(kFactor));
  return object({{"brightness", factor, 0, "How far a factor may be from 1, or its range."},
                 {"contrast", factor, 0, "Likewise."},
                 {"saturation", factor, 0, "Likewise."},
                 {"hue", either(number({.min = 0, .max = 0.5}), pair_of({.min = -0.5, .max = 0.5})), 0,
                  "The largest shift as a share of the circle of hues, or its range."}});
}

ValueTypePtr erasing_declaration() {
  const data::RandomErasing usual;
  return object({{"p", number(kZeroToOne), usual.p, "The chance for each sample."},
                 {"scale", pair_of(kZeroToOne), Json::array_of(usual.scale),
                  "The range of its share of the sample's area."},
                 {"ratio", pair_of(kAboveZero), Json::array_of(usual.ratio),
                  "The range of its height over its width."}});
}

ValueTypePtr mixing_declaration() {
  const data::Mixing usual;
  return object({{"alpha", number({.min = 1e-6, .max = 1e6}), usual.alpha,
                  "The two shares are drawn from Beta(alpha, alpha)."},
                 {"p", number(kZeroToOne), usual.p, "The chance for each step."}});
}

/// The options of a change, which `true` sets to `usual` and their defaults. Nothing if it is off.
std::optional<Json> switched_on(const Json& changes, std::string_view name, const ValueTypePtr& options,
                                const Json::Object& usual = {}) {
  const Json* change = changes.find(name);
  if (change == nullptr) return std::nullopt;
  if (change->is_object()) return *change;
  return change->boolean() ? std::optional(options->resolve(usual)) : std::nullopt;
}

std::optional<data::Mixing> read_mixing(const Json& changes, std::string_view name) {
  const std::optional<Json> mixing = switched_on(changes, name, mixing_declaration());
  if (!mixing) return std::nullopt;
  return data::Mixing{(*mixing)["alpha"].number(), (*mixing)["p"].number()};
}

}  // namespace

Options image_declarations() {
  const ValueTypePtr normalize =
      object({{"mean", one_or_list(number(), {.min = 1}), 0, "One value, or one per channel or feature."},
              {"std", one_or_list(number(kAboveZero), {.min = 1}), 1, "Likewise."}});
  const ValueTypePtr augment = object(
      {{"random_resized_crop", either(boolean(), resized_crop_declaration()), false,
        "Resizes a random part of the image to the size of a sample."},
       {"random_crop", either(boolean(), crop_declaration()), false,
        "Pads the sample, and crops it back at a random place."},
       {"horizontal_flip", boolean(), false, "Swaps left and right, half of the time."},
       {"vertical_flip", boolean(), false, "Swaps top and bottom, half of the time."},
       {"random_rotation", either(boolean(), rotation_declaration()), kUnset,
        "Turns the sample about its centre. The corners become black."},
       {"color_jitter", either(boolean(), jitter_declaration()), kUnset,
        "Changes the colours by random amounts, in a random order. `true` is 0.4 for all but the hue."},
       {"random_erasing", either(boolean(), erasing_declaration()), kUnset,
        "Fills a rectangle with what `normalize` turns into 0."},
       {"mixup", either(boolean(), mixing_declaration()), kUnset,
        "Blends each sample with another of its batch, and the loss likewise."},
       {"cutmix", either(boolean(), mixing_declaration()), kUnset,
        "Pastes in a rectangle of another sample of the batch. With `mixup`, each step takes one of the "
        "two."}});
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
                        .vertical_flip = changes["vertical_flip"].boolean(),
                        .mixup = read_mixing(changes, "mixup"),
                        .cutmix = read_mixing(changes, "cutmix")};
  if (const auto crop = switched_on(changes, "random_crop", crop_declaration()))
    augment.crop_padding = (*crop)["padding"].integer();
  if (const auto crop = switched_on(changes, "random_resized_crop", resized_crop_declaration()))
    augment.random_resized_crop = {read_pair((*crop)["scale"]), read_pair((*crop)["ratio"])};
  if (const auto rotation = switched_on(changes, "random_rotation", rotation_declaration()))
    augment.rotation = read_spread((*rotation)["degrees"], 0);
  const Json::Object usual_jitter{{"brightness", 0.4}, {"contrast", 0.4}, {"saturation", 0.4}};
  if (const auto jitter = switched_on(changes, "color_jitter", jitter_declaration(), usual_jitter)) {
    augment.color_jitter = {read_factors((*jitter)["brightness"]), read_factors((*jitter)["contrast"]),
                            read_factors((*jitter)["saturation"]), read_spread((*jitter)["hue"], 0)};
  }
  if (const auto erasing = switched_on(changes, "random_erasing", erasing_declaration())) {
    augment.random_erasing = {(*erasing)["p"].number(), read_pair((*erasing)["scale"]),
                              read_pair((*erasing)["ratio"])};
  }
  blame(changes, [&] { data::check_augment(augment); });
  return augment;
}

}  // namespace ramet::train
