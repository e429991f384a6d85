#pragma once

// What `Preprocessing::values` has of a target that is a number, beside images or texts.

#include <fmt/format.h>
#include <ramet/data/table/label_columns.h>
#include <ramet/train/config/options.h>

namespace ramet::train {

inline constexpr const char* kQuantityKey = "target";

inline void store_quantity(const data::Quantity& quantity, Json& fitted) {
  fitted.set(
      kQuantityKey,
      Json::Object{
          {"name", quantity.name}, {"mean", quantity.mean}, {"std", quantity.std}, {"unit", quantity.unit}});
}

inline std::optional<data::Quantity> stored_quantity(const Json& fitted) {
  const Json* target = fitted.find(kQuantityKey);
  if (target == nullptr || !target->has("unit")) return std::nullopt;
  return data::Quantity{(*target)["name"].string(), (*target)["mean"].number(),
                        value::number(kAboveZero)->resolve((*target)["std"]).number(),
                        (*target)["unit"].string()};
}

/// For `ramet check`.
inline std::string quantity_text(const data::Quantity& quantity) {
  return fmt::format("{}, a number with mean {:.6g}, std {:.6g}", quantity.name, quantity.mean, quantity.std);
}

}  // namespace ramet::train
