#pragma once

// What the declarations of the built-in layers share.

#include <ramet/train/types.h>

namespace ramet::train {

inline constexpr Range kSize{.min = 1, .max = 2147483647};

inline Option inferred_option(const char* name) {
  return {name, value::integer(kAtLeastOne), kUnset, "Taken from the input; checked if stated."};
}
inline Option bias_option() { return {"bias", value::boolean(), true, "Adds a learned bias."}; }
inline Option training_only(Option option) {
  option.training_only = true;
  return option;
}

inline std::optional<int64_t> if_stated(const Json& model, const char* key) {
  return model.has(key) ? std::optional(model[key].integer()) : std::nullopt;
}

void add_convolution_layers(LayerRegistry& layers);
void add_norm_layers(LayerRegistry& layers);
void add_recurrent_layers(LayerRegistry& layers);
void add_resizing_layers(LayerRegistry& layers);
void add_shape_layers(LayerRegistry& layers);
void add_transformer_layers(LayerRegistry& layers);

}  // namespace ramet::train
