#pragma once

// Reading a model folder as Transformers' `save_pretrained` and the Hugging Face hub lay it out.

#include <ramet/core/tensor.h>
#include <ramet/train/preprocessing.h>

namespace ramet::train::hugging_face {

inline constexpr const char* kConfigFile = "config.json";
inline constexpr const char* kGenerationFile = "generation_config.json";
inline constexpr const char* kTokenizerConfigFile = "tokenizer_config.json";
inline constexpr const char* kWeightsFile = "model.safetensors";

/// The keys of `Preprocessing::values` that keep the settings in the two files above.
inline constexpr const char* kGenerationKey = "generation_config";
inline constexpr const char* kTokenizerConfigKey = "tokenizer_config";

/// Whether `path` is a folder with a model's config or weights, and neither a run nor a checkpoint.
bool is_model_folder(const std::filesystem::path& path);

/// The tensors in a model folder, a safetensors file, or the shards that a `.json` index lists.
NamedTensors read_tensors(const std::filesystem::path& source);

/// Loads a tokenizer.json, or that of a folder, into `preprocessing`. What else the folder says about text,
/// such as the end tokens and the chat template, goes with it.
data::Tokenizer keep_tokenizer(const std::filesystem::path& source, Preprocessing& preprocessing);

/// The ids at which generating stops. The first is the one to end a training sample with.
std::vector<int64_t> end_tokens(const Preprocessing& preprocessing, const data::Tokenizer& tokenizer);

}  // namespace ramet::train::hugging_face
