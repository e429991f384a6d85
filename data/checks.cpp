#include <ramet/core/check.h>
#include <ramet/data/checks.h>

#include <cfloat>
#include <cmath>

namespace ramet::data {

namespace {

struct Allowed {
  double least;
  double most;
  std::string_view text;
};
constexpr Allowed kPositive{DBL_TRUE_MIN, DBL_MAX, "positive numbers"};

void check_range(std::string_view name, const std::array<double, 2>& range, const Allowed& allowed) {
  if (range[0] >= allowed.least && range[0] <= range[1] && range[1] <= allowed.most) return;
  fail<InputError>("{} is [{}, {}], but must be two {}, the smaller first", name, range[0], range[1],
                   allowed.text);
}

}  // namespace

DType checked_value_dtype(DType dtype) {
  RAMET_CHECK(dtype == kFloat32 || dtype == kFloat64, "a dataset's dtype is float32 or float64, not {}",
              dtype);
  return dtype;
}

void check_normalize(const Normalize& normalize, int64_t channels, const std::string& source) {
  const auto check = [&](std::string_view name, const std::vector<double>& values, double above) {
    if (values.size() != 1 && std::ssize(values) != channels) {
      fail<InputError>("{}: normalize.{} has {} entries, but the inputs have {} channel{}", source, name,
                       values.size(), channels, channels == 1 ? "" : "s");
    }
    for (const double value : values) {
      if (!std::isfinite(value) || value <= above) {
        fail<InputError>("{}: normalize.{} cannot be {}", source, name, value);
      }
    }
  };
  check("mean", normalize.mean, -HUGE_VAL);
  check("std", normalize.std, 0);
}

void check_augment(const Augment& augment) {
  if (augment.crop_padding < 0) fail<InputError>("a crop's padding cannot be {}", augment.crop_padding);
  if (const auto& crop = augment.random_resized_crop) {
    check_range("random_resized_crop.scale", crop->scale, kPositive);
    check_range("random_resized_crop.ratio", crop->ratio, kPositive);
  }
  if (augment.rotation)
    check_range("random_rotation.degrees", *augment.rotation, {-DBL_MAX, DBL_MAX, "numbers"});
  if (const auto& jitter = augment.color_jitter) {
    constexpr Allowed kFactors{0, DBL_MAX, "numbers from 0 on"};
    check_range("color_jitter.brightness", jitter->brightness, kFactors);
    check_range("color_jitter.contrast", jitter->contrast, kFactors);
    check_range("color_jitter.saturation", jitter->saturation, kFactors);
    check_range("color_jitter.hue", jitter->hue, {-0.5, 0.5, "numbers from -0.5 to 0.5"});
  }
  if (const auto& erasing = augment.random_erasing) {
    check_range("random_erasing.scale", erasing->scale, {0, 1, "numbers from 0 to 1"});
    check_range("random_erasing.ratio", erasing->ratio, kPositive);
  }
  for (const std::optional<Mixing>& mixing : {augment.mixup, augment.cutmix}) {
    if (mixing && !(mixing->alpha >= 1e-6 && mixing->alpha <= 1e6))
      fail<InputError>("the alpha of mixup or cutmix is {}, but must be from 1e-6 to 1e6", mixing->alpha);
  }
}

void check_class_count(const std::string& source, int64_t classes, const Limits& limits) {
  if (limits.classes && *limits.classes < classes) {
    fail<InputError>("{}: there are {} classes, but the model tells only {} apart", source, classes,
                     *limits.classes);
  }
}

}  // namespace ramet::data
