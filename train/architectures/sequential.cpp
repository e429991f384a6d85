#include <ramet/nn/activations.h>
#include <ramet/nn/checkpointed.h>
#include <ramet/nn/containers.h>
#include <ramet/nn/detail/exactly.h>
#include <ramet/nn/pooling.h>
#include <ramet/train/architectures/built_in.h>

#include <cmath>

namespace ramet::train {
namespace {

using namespace value;

/// Whether a `Sequential` may fuse it with the layer before. To part them would change the rounding.
bool joins_previous(const nn::Module* layer) {
  return nn::exactly<nn::ReLU>(layer) || nn::exactly<nn::GELU>(layer) || nn::exactly<nn::MaxPool2d>(layer);
}

/// Checkpoints runs of about sqrt(n) of its n layers, which balances the inputs that are kept against the
/// activations of one run. The last run's would be needed again at once.
struct SegmentedSequential : nn::Cloneable<SegmentedSequential, nn::Sequential> {
  Tensor forward(Tensor x) const {
    const auto length = static_cast<size_t>(std::sqrt(size()));
    for (size_t next = 0; next < size();) {
      const nn::Child<nn::Sequential> segment;
      while (next < size() && (segment->size() < length || joins_previous((*this)[next].get())))
        segment->push_back((*this)[next++]);
      x = next < size() ? nn::checkpointed_call(segment, x) : segment(x);
    }
    return x;
  }
};

ModulePtr build_sequential(const Json& model, ModelBuilder& builder) {
  ModulePtr plain = builder.sequence(model["layers"]);
  if (!model["activation_checkpointing"].boolean()) return plain;
  const auto segmented = std::make_shared<SegmentedSequential>();
  for (const nn::Child<nn::Module>& layer : dynamic_cast<nn::Sequential&>(*plain))
    segmented->push_back(layer);
  return segmented;
}

/// The first layer that looks at the values decides.
data::Meaning inputs_of(const Json& layers) {
  for (const Json& layer : layers.elements()) {
    if (layer.is_array()) return inputs_of(layer);  // It is the first of several branches.
    const auto traits = layer_types().traits<LayerTraits>(layer);
    if (!traits.inner_layers.empty()) return inputs_of(layer[traits.inner_layers]);
    if (traits.takes_ids) return data::Meaning::Indices;
    if (!traits.passes_input_on) break;
  }
  return data::Meaning::Values;
}

}  // namespace

Architecture sequential_architecture() {
  return {
      .declaration = {"sequential",
                      "Layers, each of which feeds the next.",
                      {{"layers", list(one_of(layer_types()), {.min = 1}), kRequired, "In order."},
                       checkpointing_option("each run of about the square root of the number of layers")}},
      .inputs = [](const Json& model) { return inputs_of(model["layers"]); },
      .build = build_sequential};
}

}  // namespace ramet::train
