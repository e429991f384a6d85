#include <ramet/core/check.h>
#include <ramet/data/checks.h>

#include <cmath>

namespace ramet::data {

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
  if (!augment.random_resized_crop) return;
  const auto& [scale, ratio] = *augment.random_resized_crop;
  for (const auto& [name, range] : {std::pair{"scale", scale}, {"ratio", ratio}}) {
    if (range[0] > 0 && range[0] <= range[1] && std::isfinite(range[1])) continue;
    fail<InputError>(
        "random_resized_crop.{} is [{}, {}], but must be two positive numbers, the smaller first", name,
        range[0], range[1]);
  }
}

void check_class_count(const std::string& source, int64_t classes, const Limits& limits) {
  if (limits.classes && *limits.classes < classes) {
    fail<InputError>("{}: there are {} classes, but the model tells only {} apart", source, classes,
                     *limits.classes);
  }
}

}  // namespace ramet::data
