#pragma once

// What a run keeps of the Hugging Face folders that its weights and its tokenizer come from, so that neither
// `generate` nor an export needs them again.

#include <ramet/train/hugging_face/files.h>
#include <ramet/train/preprocessing.h>

namespace ramet::train::hugging_face {

// Keys of `Preprocessing::values`.

/// The settings of generation_config.json, as they hold for the run's tokenizer.
inline constexpr const char* kGenerationKey = "generation_config";
/// Those of tokenizer_config.json, likewise.
inline constexpr const char* kTokenizerConfigKey = "tokenizer_config";

/// Loads the tokenizer of a folder, or a tokenizer's file, into `preprocessing`, with its special tokens and
/// chat templates. A file that has none beside it takes those of `model_folder`, if its ids mean the same
/// there. `model_folder` may be empty.
data::Tokenizer keep_tokenizer(const std::filesystem::path& source, const std::filesystem::path& model_folder,
                               Preprocessing& preprocessing);

/// Adds the rest of the folder that the initial weights come from, but for the data and the output of the
/// run's `config`. Data that is ids already gets the folder's tokenizer too.
void keep_model_folder(const std::filesystem::path& folder, const Json& config, Preprocessing& preprocessing,
                       std::vector<std::string>& warnings);

/// The same for a model that takes no tokens.
void keep_folder_without_tokens(const std::filesystem::path& folder, const Json& config,
                                Preprocessing& preprocessing, std::vector<std::string>& warnings);

/// The same where they come from another run, which kept `earlier`.
void keep_earlier_run(const Preprocessing& earlier, Preprocessing& preprocessing);

/// The ids at which generating stops. The first is the one to end a training sample with.
std::vector<int64_t> end_tokens(const Preprocessing& preprocessing, const data::Tokenizer& tokenizer);

/// Notes that the run's samples end with `id`, so that an export stops there too.
void note_end_token(int64_t id, Preprocessing& preprocessing);

}  // namespace ramet::train::hugging_face
