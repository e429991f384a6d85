#pragma once

#include <ramet/train/run/checkpoint.h>

namespace ramet::train {

struct GgufSummary {
  int64_t bytes = 0;
  /// How many tensors have each type.
  std::map<std::string, int64_t> types = {};
  bool has_chat_template = false;
  /// Where llama.cpp will differ from Ramet.
  std::vector<std::string> warnings = {};
};

/// What `export_gguf` takes as its `dtype`. The first is the usual one.
std::vector<std::string> gguf_dtypes();

/// One file for llama.cpp, with the weights, the tokenizer, the chat template and the end tokens.
GgufSummary export_gguf(const Checkpoint& checkpoint, const std::filesystem::path& file,
                        std::string_view dtype);

}  // namespace ramet::train
