#pragma once

// What the architectures with a `HeadForm` share.

#include <ramet/core/ops/feed_forward.h>
#include <ramet/train/architecture.h>
#include <ramet/train/types/layer_support.h>

namespace ramet::train {

/// The outputs that a head needs: one for each class or, where a sample has several targets, for each of
/// those.
inline int64_t head_size(const data::DatasetInfo& data) {
  const int64_t targets = data.target_shape.product();
  return data.classes > 0 && targets == 1 ? data.classes : targets;
}

inline Option head_size_option(const char* name = "num_labels") {
  return {name, value::integer(kSize), kUnset,
          "By default the data's classes, or one for each target of a sample."};
}

/// Whether it is the form of BERT or of a relative.
inline bool encodes_texts(const TransformersForm& form) { return form.head && !form.context_option.empty(); }

/// Whether a sized `model` is an encoder without its head.
inline bool gives_embeddings(const Json& model) {
  return model.has("num_labels") && model["num_labels"] == 0;
}

inline ValueTypePtr activation_choice() {
  return value::choice({"gelu", "gelu_new", "gelu_pytorch_tanh", "relu"});
}
inline Activation activation_named(const Json& name) {
  return name == "gelu" ? Activation::Gelu : name == "relu" ? Activation::Relu : Activation::GeluTanh;
}

/// Starts the building of a `model` of images, and returns their channels. Its `num_channels` must agree.
inline int64_t image_channels(const Json& model, ModelBuilder& builder) {
  builder.require_input(model, {"N", "C", "H", "W"});
  const int64_t channels = builder.input().size(1);
  if (builder.size_or(model, "num_channels", channels) != channels)
    model["num_channels"].reject_as_not("that of the data's images, which is " + std::to_string(channels));
  return channels;
}

inline Option channels_option() { return inferred_option("num_channels"); }

/// These say which stages a detector reads, and hold only for the file's own number of them.
inline void take_backbone_keys(ConfigReader& file) {
  for (const char* key : {"stage_names", "out_features", "out_indices"}) file.take(key);
}

/// Follows a convolutional `net` through its children, of which `head` gets the mean over the image.
void follow_convolutions(const Json& model, nn::Module& net, const nn::Module& head, ModelBuilder& builder);

}  // namespace ramet::train
