#pragma once

#include <ramet/data/tokenizer.h>
#include <ramet/io/gguf/metadata.h>

namespace ramet::data {

/// The keys "tokenizer.ggml.*" that make llama.cpp give the tokenizer's ids, for a model with `embeddings`
/// rows. llama.cpp has its own code for each kind of tokenizer, so one that it lacks is an `InputError`, and
/// one that it follows on most texts gets `warnings`.
io::GgufMetadata gguf_vocabulary(const Tokenizer& tokenizer, int64_t embeddings,
                                 std::vector<std::string>& warnings);

}  // namespace ramet::data
