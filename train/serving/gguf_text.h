#pragma once

#include <ramet/io/gguf/metadata.h>
#include <ramet/train/preprocessing.h>

namespace ramet::train {

inline constexpr const char* kGgufTemplateKey = "tokenizer.chat_template";

/// The keys "tokenizer.*" of a GGUF file: the vocabulary, the tokens that start and end a text, and the chat
/// templates.
io::GgufMetadata gguf_text_keys(const Preprocessing& preprocessing, int64_t embeddings,
                                std::vector<std::string>& warnings);

}  // namespace ramet::train
