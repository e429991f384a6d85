#pragma once

// The files of a Hugging Face folder other than its weights.

#include <ramet/core/tensor.h>
#include <ramet/train/config/json.h>

#include <map>

namespace ramet::train::hugging_face {

inline constexpr const char* kConfigFile = "config.json";
inline constexpr const char* kGenerationFile = "generation_config.json";
inline constexpr const char* kTokenizerConfigFile = "tokenizer_config.json";
inline constexpr const char* kVocabFile = "vocab.json";
inline constexpr const char* kMergesFile = "merges.txt";
inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kIndexFile = "model.safetensors.index.json";

/// Contents by their path within the folder.
using Files = std::map<std::string, std::string>;

enum class FileKind : uint8_t {
  Weights,    ///< In any format, or other arrays.
  OfWeights,  ///< It holds only for the weights beside it, as their index does.
  Tokenizer,  ///< It bears on the ids.
  Template,   ///< Of chats.
  Settings,   ///< Of the model, and of generating.
  Other       ///< Such as a licence or a model card.
};
FileKind kind_of_file(std::string_view name);

/// The files of the kinds `Tokenizer`, `Template` and `Settings`. Settings are made UTF-8, and a config.json
/// of something other than a model is left out.
Files read_settings_files(const std::filesystem::path& folder);

/// The files of the kind `Other`, without `excluded` paths and without subfolders that hold weights. One that
/// is past the limits, or that is a link to elsewhere, is left out with a warning.
Files read_other_files(const std::filesystem::path& folder,
                       const std::vector<std::filesystem::path>& excluded,
                       std::vector<std::string>& warnings);

/// The object in a JSON file, or an empty one if there is no such file. Messages place it in `folder`.
Json object_in(const Files& files, const char* name, const std::filesystem::path& folder);

/// Whether there is a tokenizer.json, or a vocab.json with a merges.txt.
bool has_vocabulary(const Files& files);
bool has_vocabulary_in(const std::filesystem::path& folder);

/// The files as tensors of bytes, which view `files`. So one safetensors file can hold them all.
NamedTensors pack(const Files& files);
/// The reverse. A path that would lead out of a folder is an `InputError`.
Files unpack(const NamedTensors& tensors);

bool is_there(const std::filesystem::path& path);

/// Whether `file`, with its links followed, belongs with `anchor`: it lies in the folder that `anchor` is in
/// or leads to, or among the blobs of the hub's cache that holds them.
bool stays_with(const std::filesystem::path& file, const std::filesystem::path& anchor);

}  // namespace ramet::train::hugging_face
