#pragma once

// The files by which sentence-transformers turns an encoder's tokens into one embedding.

#include <ramet/train/config/options.h>
#include <ramet/train/hugging_face/files.h>

namespace ramet::train::hugging_face {

/// In the order of `models::Pooling`.
const std::vector<std::string>& pooling_modes();
/// One of them, or a list.
ValueTypePtr pooling_type();
/// Those of a resolved `model` that gives embeddings.
std::vector<std::string> pooling_of(const Json& model);

bool is_sentence_model(const std::filesystem::path& folder);

/// Gives `model` its `pooling` and `normalize`, and `data` its `prompt` and `lowercase`, where `folder` is a
/// sentence model and they are not stated. A module or a setting that would change the embeddings in another
/// way is an error that names it.
void default_to_sentence_modules(const std::filesystem::path& folder, Json& model, Json& data);

/// The most tokens that `folder` gives a text, if it says so: as its tokenizer has it or, where
/// `for_embeddings`, as sentence-transformers does.
std::optional<int64_t> longest_text(const std::filesystem::path& folder, bool for_embeddings);

/// Removes the files of a sentence model.
void erase_sentence_modules(Files& files);

/// Writes them for a resolved `model` whose tokens have `features`, and for its resolved `data`.
void write_sentence_modules(const Json& model, int64_t features, const Json& data, Files& files);

/// Makes tokenizer_config.json cut a text as the resolved `data` does.
void write_truncation(const Json& data, Files& files);

}  // namespace ramet::train::hugging_face
