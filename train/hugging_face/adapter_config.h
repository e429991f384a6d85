#pragma once

// PEFT's adapter_config.json, and its names for tensors.

#include <ramet/train/config/json.h>

namespace ramet::train::hugging_face {

/// Before the name that a tensor has in the model.
inline constexpr std::string_view kAdapterPrefix = "base_model.model.";
/// After the name of an adapted layer.
inline constexpr std::string_view kLoraA = ".lora_A.weight";
inline constexpr std::string_view kLoraB = ".lora_B.weight";
/// Between the name of an adapted layer and that of its own weight or bias.
inline constexpr std::string_view kBaseLayer = ".base_layer";

class AdapterConfig {
 public:
  /// A setting that changes the outputs in PEFT, and that Ramet lacks, is an error that names it.
  explicit AdapterConfig(Json contents);

  /// What PEFT multiplies `B @ A` by in this layer, whose tensors have this rank.
  double scale(const std::string& layer, int64_t rank) const;
  /// Whether a saved module stays tied to those that it was tied to.
  bool keeps_ties() const;
  /// A name on the hub or a path, and the revision. Each may be empty.
  std::string base_model() const { return text_of("base_model_name_or_path"); }
  std::string base_revision() const { return text_of("revision"); }

 private:
  bool is_set(std::string_view key) const;
  std::string text_of(std::string_view key) const { return is_set(key) ? contents_[key].string() : ""; }
  /// The value of the first of the `patterns` that fits `layer`, or else that of `key`.
  Json for_layer(const std::string& layer, std::string_view key, std::string_view patterns) const;

  Json contents_;
};

}  // namespace ramet::train::hugging_face
