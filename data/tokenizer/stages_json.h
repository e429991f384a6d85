#pragma once

// Reads the stages of a tokenizer.json that work on text, as opposed to its vocabulary.

#include <ramet/data/tokenizer/file_json.h>
#include <ramet/data/tokenizer/parts.h>

namespace ramet::data::tokenizer_file {

[[noreturn]] void refuse(std::string_view setting, const Json& value);

/// The steps of a stage, which is null, one step, or a "Sequence" that has them under `key`.
std::vector<const Json*> steps_of(const Json& stage, const char* key);

/// Whether the file's vocabulary spells bytes, not characters.
bool is_byte_level(const Json& file);

bool is_word_piece(const Json& model);

/// Reads the normalizer, the pre-tokenizer and the decoder.
void read_stages(const Json& file, TokenizerParts& parts);

}  // namespace ramet::data::tokenizer_file
