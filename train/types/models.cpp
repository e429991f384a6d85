#include <ramet/train/types.h>

namespace ramet::train {
namespace {

bool starts_with_embedding(const Json& layers) {
  for (const Json& layer : layers.elements()) {
    const std::string& type = layer["type"].string();
    if (type == "sequential") return starts_with_embedding(layer["layers"]);
    if (type != "flatten" && type != "identity") return type == "embedding";
  }
  return false;
}

ModelRecipe sequential_recipe(const Json& model) {
  const Json& layers = model["layers"];
  return {.inputs = starts_with_embedding(layers) ? data::Meaning::Indices : data::Meaning::Values,
          .build = [layers](ModelBuilder& builder) { return builder.sequence(layers); }};
}

void add_built_in_models(ModelRegistry& models) {
  models.add({"sequential",
              "Layers, each of which feeds the next.",
              {{"layers", value::list(value::one_of(layer_types()), {.min = 1}), kRequired, "In order."}}},
             sequential_recipe);
}

}  // namespace

ModelRegistry& model_types() {
  static ModelRegistry registry("model", add_built_in_models);
  return registry;
}

}  // namespace ramet::train
